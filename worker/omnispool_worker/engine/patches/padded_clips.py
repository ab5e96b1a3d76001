"""Keeps many short clips from entering an audio encoder in one iteration.

The scheduler charges a clip only its own tokens (v1/core/sched/scheduler.py:1966), but several
encoders pad each clip to 30 s or to the batch's longest (model_executor/models/glmasr.py:1000,
granite_speech.py:754). Hundreds of short clips would then take far more memory than vLLM measured
at its start. Delete this patch when the scheduler counts the padding.
"""

from typing import Any

from vllm.v1.core.sched.scheduler import Scheduler

# Each clip counts as at least this many tokens of an iteration's encoder budget. That is 30 s for
# Qwen2-Audio, the model with the most tokens a second.
_PADDED_CLIP_TOKENS = 750

_as_shipped = Scheduler._try_schedule_encoder_inputs


def _charge_for_padding(scheduler: Any, request: Any, *arguments: Any, **options: Any) -> Any:
    scheduled, tokens, budget, *rest = _as_shipped(scheduler, request, *arguments, **options)
    for feature in (request.mm_features[index] for index in scheduled):
        if feature.modality == "audio":
            budget -= max(0, _PADDED_CLIP_TOKENS - feature.mm_position.get_num_embeds())
    return scheduled, tokens, max(0, budget), *rest


def apply() -> None:
    """Makes each clip cost the iteration's budget at least as much as a full window does."""
    Scheduler._try_schedule_encoder_inputs = _charge_for_padding
