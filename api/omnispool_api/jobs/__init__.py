"""Submitting, reading and controlling jobs."""
