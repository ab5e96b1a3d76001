"""The full-text index of transcripts, and searching it."""
