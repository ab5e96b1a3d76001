"""Decodes a file's audio track and packs its speech into windows for a model."""
