"""Data sets: reading their rows, scoring results against them, and writing tables."""
