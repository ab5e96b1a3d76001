"""The `transcribe` and `translate` tasks."""
