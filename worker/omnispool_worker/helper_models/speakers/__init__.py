"""Diarization: voices are found window by window, and then clustered over the whole recording."""
