"""What an ingestion is to do: its spec, which objects it takes, and its manifest."""
