"""The engine for Parakeet, a transducer that vLLM cannot run."""
