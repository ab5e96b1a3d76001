"""One attempt at a job: fetch its inputs, run its task, and finish its result."""
