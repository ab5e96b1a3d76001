"""Decodes a file's pictures and audio into scenes that a model can be asked about."""
