"""Corrects Qwen2.5-Omni's positions for a video that is interleaved with its sound.

vLLM forgets the two markers around the pair (model_executor/models/qwen2_5_omni_thinker.py:1380).
Every image patch then gets its neighbour's position, and the output differs from that of
transformers. Delete this patch when `test_omni_equals_transformers` passes without it.
"""

from typing import Any

import torch
from vllm.model_executor.models.qwen2_5_omni_thinker import (
    Qwen2_5OmniThinkerForConditionalGeneration as Thinker,
)

_as_shipped = Thinker.get_mrope_input_positions


def _positions(self: Any, input_tokens: list[int], mm_features: Any) -> tuple[torch.Tensor, int]:
    positions, _ = _as_shipped(self, input_tokens, mm_features)
    for start, kind, item in self.iter_mm_features(mm_features):
        if kind == "video" and item["use_audio_in_video"]:
            end = input_tokens.index(self.config.audio_end_token_id, start)
            # The audio start and end tokens sit just inside the vision start and end tokens. Give
            # each the same position as the vision token next to it.
            after = positions[:, end - 1 : end]
            parts = [positions[:, :start], positions[:, start - 1 : end - 1], after, after]
            positions = torch.cat([*parts, positions[:, end + 2 :] - 2], dim=1)
    return positions, int(positions.max()) + 1 - len(input_tokens)


def apply() -> None:
    """Makes the model count the two markers."""
    Thinker.get_mrope_input_positions = _positions
