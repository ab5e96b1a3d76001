"""Editing a transcript and deriving its text and speakers, for workers and for corrections."""
