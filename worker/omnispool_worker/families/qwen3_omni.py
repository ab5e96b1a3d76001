"""Qwen3-Omni, which differs from Qwen2.5-Omni in its markers and in what a token holds."""

import math
from functools import cached_property
from typing import Any, ClassVar

from omnispool_worker.engine.configuration import VllmChanges
from omnispool_worker.families.chat import Prompt, Turn, chatml_of_turns
from omnispool_worker.families.qwen_omni import (
    FRAMES_A_SECOND,
    Markers,
    QwenOmni,
    details_for,
    pixel_limits_for,
)

_TOKEN_SIDE = 32
_HOP_SAMPLES = 160
# The audio encoder takes chunks of 100 frames, or one second, and downsamples each chunk by 8.
_FRAMES_A_CHUNK, _FRAMES_A_TOKEN = 100, 8


class Qwen3Omni(QwenOmni):
    engine_arguments: ClassVar[dict[str, Any]] = QwenOmni.engine_arguments | {
        # Unless it is told the rate, the processor takes a video's frames to be a second apart.
        "mm_processor_kwargs": pixel_limits_for(_TOKEN_SIDE) | {"fps": FRAMES_A_SECOND},
    }
    vllm_changes = VllmChanges(fixed_arguments=QwenOmni.vllm_changes.fixed_arguments)
    system_prompts: ClassVar[dict[str, str]] = {}
    details = details_for(_TOKEN_SIDE)
    picture_multiple = _TOKEN_SIDE
    markers = Markers(
        audio="<|audio_pad|>",
        image="<|image_pad|>",
        video="<|video_pad|>",
        around_audio=("<|audio_start|>", "<|audio_end|>"),
        around_pictures=("<|vision_start|>", "<|vision_end|>"),
    )

    def conversation(self, turns: list[Turn], system: str | None) -> Prompt:
        """Adds no system turn of its own, as the model's chat template adds none."""
        return chatml_of_turns(system, turns)

    @cached_property
    def chat_template(self) -> str | None:
        from transformers import ProcessorMixin

        settings, _ = ProcessorMixin.get_processor_dict(self.model.tokenizer.name_or_path)
        return str(settings["chat_template"])

    def audio_tokens(self, samples: int) -> int:
        chunks, rest = divmod(math.ceil(samples / _HOP_SAMPLES), _FRAMES_A_CHUNK)
        per_chunk = math.ceil(_FRAMES_A_CHUNK / _FRAMES_A_TOKEN)
        return chunks * per_chunk + math.ceil(rest / _FRAMES_A_TOKEN)
