"""Redacts private details from a finished transcript, and from a copy of its audio."""
