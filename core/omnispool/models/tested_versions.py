"""The engine's libraries as they were tested together. Skew among these is what breaks models."""

TESTED = {"vllm": "0.32.0", "torch": "2.13.0", "transformers": "5.19.0", "av": "18.1.1"}
