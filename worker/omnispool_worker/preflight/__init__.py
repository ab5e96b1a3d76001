"""The checks that a worker must pass before it takes a job."""
