"""What an ingestion does differently when it is one of OpenAI's batches."""
