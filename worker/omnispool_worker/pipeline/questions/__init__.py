"""The `ask` task."""
