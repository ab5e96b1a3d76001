"""Has MiniCPM-o encode its pictures a few slices at a time, as its makers' code does.

vLLM gives the vision encoder and the resampler all of an iteration's slices at once
(model_executor/models/minicpmv.py:1349). The resampler widens each slice's thousand patches to the
language model's width, so a full context of frames takes several GiB, which the cache then lacks.
Delete this patch when vLLM honours the configuration's `vision_batch_size`.
"""

from typing import Any

import torch
from vllm.model_executor.models.minicpmo import MiniCPMO2_6, MiniCPMO4_5

_SLICES_AT_ONCE = 16


def _in_batches(model_class: Any) -> Any:
    as_shipped = model_class.get_vision_hidden_states

    def encode(model: Any, data: Any) -> torch.Tensor:
        pixels, sizes = data["pixel_values"], data["tgt_sizes"]
        batches = (slice(at, at + _SLICES_AT_ONCE) for at in range(0, len(pixels), _SLICES_AT_ONCE))
        parts = ({"pixel_values": pixels[batch], "tgt_sizes": sizes[batch]} for batch in batches)
        return torch.cat([as_shipped(model, part) for part in parts])

    return encode


def apply() -> None:
    for model_class in (MiniCPMO2_6, MiniCPMO4_5):
        model_class.get_vision_hidden_states = _in_batches(model_class)
