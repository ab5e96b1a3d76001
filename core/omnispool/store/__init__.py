"""Postgres, which is the record of every job, ingestion, key and worker."""
