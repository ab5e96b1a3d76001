"""Changes to vLLM's own code, which are applied inside the engine's processes."""
