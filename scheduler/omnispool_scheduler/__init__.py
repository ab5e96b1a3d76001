"""The background loops. Each is safe to run in several schedulers at once."""
