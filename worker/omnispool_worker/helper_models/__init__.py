"""Helper models, which run beside the engine to time words, tell voices apart and find names."""
