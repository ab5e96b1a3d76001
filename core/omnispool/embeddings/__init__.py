"""Searching by meaning and by picture: the models, the passages, and the query's vector."""
