"""What differs between the kinds of ingestion, with one module for each kind."""
