"""OpenAI's requests as jobs, and results as its replies, for the API and for batches."""
