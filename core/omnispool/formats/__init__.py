"""Results as files: the output formats of a job, and the exports of an ingestion."""
