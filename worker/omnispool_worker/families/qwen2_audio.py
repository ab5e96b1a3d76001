"""Qwen2-Audio: questions about clips of up to 30 s each."""

import re
from dataclasses import replace
from itertools import count

from omnispool_worker.engine.configuration import VllmChanges
from omnispool_worker.engine.interface import Completion
from omnispool_worker.families.base import Transcription
from omnispool_worker.families.chat import (
    ConversationFamily,
    MediaPlaceholder,
    Prompt,
    Turn,
    chatml_of_turns,
    encoder_frames,
)
from omnispool_worker.media.video.scenes import Scene

DEFAULT_SYSTEM = "You are a helpful assistant."

# Matches a transcript that the model has wrapped in a sentence: The content of this audio is: '…'
_PRESENTED = re.compile(
    r"""The [\w ]{0,50}\b(?:audio|speech)\b[\w ]{0,30}: ?['"](.*)['"]\.?""", re.S
)


def audio_tokens(samples: int) -> int:
    """Returns how many tokens a clip of this length becomes."""
    return encoder_frames(samples) // 2


class Qwen2Audio(ConversationFamily):
    vllm_changes = VllmChanges(patches=("padded_clips",))
    max_scene_seconds = 30

    def media(self, scenes: list[Scene]) -> list[Prompt]:
        """Labels each clip with a number, which runs on through the whole conversation."""
        of_scenes: list[Prompt] = [[] for _ in scenes]
        numbers = count(1)
        for scene, parts in zip(scenes, of_scenes, strict=True):
            for clip in self.clips(scene):
                media = MediaPlaceholder("<|AUDIO|>", audio_tokens(len(clip)), [("audio", clip)])
                parts += [f"Audio {next(numbers)}: <|audio_bos|>", media, "<|audio_eos|>\n"]
        return of_scenes

    def conversation(self, turns: list[Turn], system: str | None) -> Prompt:
        return chatml_of_turns(system or DEFAULT_SYSTEM, turns)

    def read_transcription(self, completion: Completion) -> Transcription:
        """Removes the sentence with which the model presents a transcript."""
        if presented := _PRESENTED.fullmatch(completion.text.strip()):
            completion = replace(completion, text=presented[1])
        return super().read_transcription(completion)
