"""Renders results as files: a job's output formats, and an ingestion's exports."""
