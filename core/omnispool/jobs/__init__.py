"""What a job may ask for: its tasks and options, and the checks that a request must pass."""
