"""Qwen2-Audio: questions about clips of up to 30 s each."""

import re
from dataclasses import replace

from omnispool_worker.engine.interface import Completion
from omnispool_worker.families.base import Transcription
from omnispool_worker.families.chat import (
    ChatFamily,
    MediaPlaceholder,
    Prompt,
    chatml,
    encoder_frames,
)
from omnispool_worker.media.video.scenes import Scene

DEFAULT_SYSTEM = "You are a helpful assistant."

# It tends to present a transcript, as in: The content of this audio is: '…'
_PRESENTED = re.compile(
    r"""The [\w ]{0,50}\b(?:audio|speech)\b[\w ]{0,30}: ?['"](.*)['"]\.?""", re.S
)


def audio_tokens(samples: int) -> int:
    """Returns how many tokens a clip of this length becomes."""
    return encoder_frames(samples) // 2


class Qwen2Audio(ChatFamily):
    """Builds the prompts of Qwen2-Audio."""

    max_scene_seconds = 30

    def prompt(self, scenes: list[Scene], question: str, system: str | None) -> Prompt:
        """Numbers the clips, and puts them before the question."""
        user: Prompt = []
        for number, clip in enumerate((c for scene in scenes for c in self.clips(scene)), 1):
            media = MediaPlaceholder("<|AUDIO|>", audio_tokens(len(clip)), [("audio", clip)])
            user += [f"Audio {number}: <|audio_bos|>", media, "<|audio_eos|>\n"]
        return chatml(system or DEFAULT_SYSTEM, [*user, question])

    def read_transcription(self, completion: Completion) -> Transcription:
        """Also removes the sentence with which the model presents a transcript."""
        if presented := _PRESENTED.fullmatch(completion.text.strip()):
            completion = replace(completion, text=presented[1])
        return super().read_transcription(completion)
