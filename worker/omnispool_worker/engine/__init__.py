"""Hosting one engine, vLLM's or Parakeet's, and sharing it between jobs."""
