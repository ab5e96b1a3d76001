"""The stages of an ingestion: list its items, feed them in as jobs, and collect the results."""
