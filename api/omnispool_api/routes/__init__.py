"""Routes are thin: parse, call one function, reply."""
