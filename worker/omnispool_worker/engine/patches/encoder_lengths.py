"""Lets Whisper encode windows of different lengths in one iteration of the engine.

vLLM stacks all the windows into one tensor (model_executor/models/whisper.py:587), which fails when
omnispool has padded some to less than 30 s. Delete this patch when vLLM takes mixed lengths.
"""

from itertools import groupby
from typing import Any

import torch
from vllm.model_executor.models.whisper import WhisperForConditionalGeneration as Model

_as_shipped = Model.embed_multimodal


def _encode_by_length(model: Any, input_features: Any, **_: object) -> list[torch.Tensor]:
    if isinstance(input_features, torch.Tensor):
        return list(_as_shipped(model, input_features=input_features))
    encoded = []
    for _length, run in groupby(input_features, key=lambda features: features.shape[-1]):
        encoded += _as_shipped(model, input_features=torch.stack(list(run)))
    return encoded


def apply() -> None:
    """Makes the model encode its windows in groups of equal length."""
    Model.embed_multimodal = _encode_by_length
