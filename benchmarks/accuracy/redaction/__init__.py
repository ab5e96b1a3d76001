"""How many private details of invented calls are hidden, in the text and in the sound."""
