"""Cutting a recording into utterances, for an ingestion's `clips`."""
