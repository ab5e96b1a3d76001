"""Loaded into the engine on a CPU, as a vLLM worker extension.

MiniCPM-o's resampler asks CUDA whether a graph is being captured, which kills an engine that has
no CUDA driver.
"""

import torch

torch.cuda.is_current_stream_capturing = lambda: False


class Extension:
    """Naming this class is what makes vLLM import the module."""
