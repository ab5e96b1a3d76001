"""Skips Whisper's encoder on a CPU when a job sends the same sound again.

vLLM runs the encoder for every request (v1/worker/gpu_model_runner.py:3425), and that is about half
of a window's cost. Delete this patch when vLLM caches the encodings of encoder-decoder models.

Apply it before `encoder_order`, which must see all the starting requests. This patch hides those
with a known sound from the method that it wraps.
"""

from copy import copy
from typing import Any

import torch
from cachetools import LRUCache
from vllm.v1.worker.gpu_model_runner import GPUModelRunner

from omnispool_worker.engine.interface import SOUND_ARGUMENT

# The cache keeps this many batches of encodings. That covers all the windows that a worker has in
# progress, which are about a batch and a half.
_BATCHES_KEPT = 2

# vLLM's CPU model runner inherits this method, so the patch applies on a CPU too.
_as_shipped = GPUModelRunner._execute_mm_encoder


def _encode_new_sounds(runner: Any, scheduler_output: Any) -> list[torch.Tensor]:
    if runner.device.type != "cpu":  # `gpu_plan` leaves no GPU memory for this cache
        return list(_as_shipped(runner, scheduler_output))
    if not hasattr(runner, "recent_encodings"):
        runner.recent_encodings = LRUCache(_BATCHES_KEPT * runner.max_num_reqs)
    scheduled, recent = scheduler_output.scheduled_encoder_inputs, runner.recent_encodings
    sounds = {
        name: (runner.requests[name].sampling_params.extra_args or {}).get(SOUND_ARGUMENT)
        for name in scheduled
    }
    encodings = {name: recent[sound] for name, sound in sounds.items() if sound in recent}
    new = {name: inputs for name, inputs in scheduled.items() if name not in encodings}
    for_new_sounds = copy(scheduler_output)
    for_new_sounds.scheduled_encoder_inputs = new
    for name, encoding in zip(new, _as_shipped(runner, for_new_sounds), strict=True):
        encodings[name] = encoding
        if sounds[name]:
            recent[sounds[name]] = encoding.clone()  # a view would keep its whole batch alive
    return [encodings[name] for name in scheduled]


def apply() -> None:
    """Makes the model runner cache the latest encodings, by the `sound_id` of their requests."""
    GPUModelRunner._execute_mm_encoder = _encode_new_sounds
