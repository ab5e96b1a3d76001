"""The processes that run jobs, so that the worker's main process only coordinates."""
