"""Timing a user's own text, by matching it with the words that the model heard."""
