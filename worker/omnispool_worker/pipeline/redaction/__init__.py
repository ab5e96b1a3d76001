"""Hiding private details in a finished transcript, and in its sound."""
