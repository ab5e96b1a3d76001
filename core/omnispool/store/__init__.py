"""Postgres, the record of every job. All changes of a job's state are in `transitions`."""
