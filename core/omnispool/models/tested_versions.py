"""The versions of the engine's libraries that were tested together. A mismatch can break models."""

TESTED = {"vllm": "0.32.0", "torch": "2.13.0", "transformers": "5.19.0", "av": "18.1.1"}
