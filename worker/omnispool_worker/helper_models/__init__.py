"""Small models beside the engine, which time words and tell voices apart."""
