"""Jobs in Postgres. `leases` claims their steps, and `transitions` has most later changes."""
