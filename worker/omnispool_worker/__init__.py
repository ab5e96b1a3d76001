"""The worker, which hosts one model and runs its jobs."""
