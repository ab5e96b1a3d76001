"""Ingestions in Postgres.

Every change to an ingestion or its items first locks the ingestion's row, which keeps the counts in
its `tally` exact.
"""
