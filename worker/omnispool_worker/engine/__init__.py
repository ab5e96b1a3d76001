"""Hosting one vLLM engine, and sharing it between jobs."""
