"""Erasing jobs, ingestions and owners. Rows go first, and leave cleanups for their objects."""
