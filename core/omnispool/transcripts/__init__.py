"""Changing a transcript and describing it, as both a worker and a correction do."""
