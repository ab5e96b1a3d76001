"""Keeps MiniCPM-o from calling CUDA on a CPU.

Its resampler asks CUDA whether a graph is being captured (model_executor/models/minicpmv.py:228),
which kills an engine that has no CUDA driver. Delete this patch when that line checks the device.
"""

import torch


def apply() -> None:
    """Makes torch report that no graph is being captured, without calling the driver."""
    torch.cuda.is_current_stream_capturing = lambda: False
