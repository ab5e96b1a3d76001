"""One try of a job: fetch, decode, window, infer, merge."""
