"""The processes that run jobs, so that the worker's main process has only to coordinate them."""
