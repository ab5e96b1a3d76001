"""Jobs in Postgres. Every change of a job's state is in `transitions`."""
