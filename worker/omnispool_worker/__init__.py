"""The worker, which hosts one model, and the scheduler."""
