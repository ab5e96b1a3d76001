"""Prompt and answer formats of speech models, some of which need more than vLLM's interface."""

import math
import re
from bisect import bisect_left, bisect_right
from dataclasses import replace
from typing import Any

from omnispool.models.languages import LANGUAGES
from omnispool_worker.engine.interface import Completion
from omnispool_worker.families.base import Span, Transcription


class PlainFormat:
    """Leaves the prompt and the cleaning of the answer to the model's class in vLLM."""

    opens_with_language = False

    def __init__(self, architecture: Any, tokenizer: Any) -> None:
        self._architecture, self._tokenizer = architecture, tokenizer
        self.languages: list[str] = list(architecture.supported_languages)

    def prompt(self, parameters: Any) -> Any:
        """Takes vLLM's `SpeechToTextParams`."""
        return self._architecture.get_generation_prompt(parameters)

    def read(self, completion: Completion) -> Transcription:
        """Takes the whole answer as one span, since most of these models give no times."""
        text = self._architecture.post_process_output(completion.text).strip()
        return Transcription([Span(0, None, text)] if text else [])


# The languages on Qwen3-ASR's model card, since vLLM wrongly lists Whisper's for it. `_QWEN_NAMES`
# maps each code to the name that the model writes.
_QWEN_CODES = """
ar cs da de el en es fa fi fr hi hu id it ja ko mk ms nl pl pt ro ru sv th tr vi yue zh
"""
_QWEN_NAMES = {code: LANGUAGES[code] for code in _QWEN_CODES.split()} | {"tl": "Filipino"}


class Qwen3AsrFormat(PlainFormat):
    """The model writes "language English<asr_text>" first, or "language None" for no speech."""

    opens_with_language = True

    def __init__(self, architecture: Any, tokenizer: Any) -> None:
        super().__init__(architecture, tokenizer)
        self.languages = sorted(_QWEN_NAMES)
        self._codes = {self._encode(f" {name}")[0]: code for code, name in _QWEN_NAMES.items()}
        self._no_language = self._encode(" None")[0]

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def prompt(self, parameters: Any) -> Any:
        """If no language is given, appends "language", so that the first output token names it."""
        # The prompt needs the language's name. Pass the name in place of the code, since vLLM puts
        # an unknown code into the prompt unchanged.
        name = _QWEN_NAMES.get(parameters.language)
        prompt = super().prompt(replace(parameters, language=name))
        if name or parameters.to_language:
            return prompt
        return prompt | {
            "prompt_token_ids": [*prompt["prompt_token_ids"], *self._encode("language")]
        }

    def read(self, completion: Completion) -> Transcription:
        first, is_detection = completion.token_ids[0], len(completion.token_ids) == 1
        names_language = first in self._codes or first == self._no_language
        if not names_language or not (is_detection or "<asr_text>" in completion.text):
            return super().read(completion)
        spans = [] if is_detection else super().read(completion).spans
        if spans and first == self._no_language:  # some fine-tunes never name a language
            return Transcription(spans)
        chances = {token: math.exp(p) for token, p in completion.first_token_logprobs.items()}
        return Transcription(
            spans,
            self._codes.get(first),
            {code: chances[token] for token, code in self._codes.items() if token in chances},
            no_speech_probability=chances.get(self._no_language, 0),
        )


_TIME = r"\[(\d+(?:\.\d+)?)\]\s*"
_MOSS_OPENING = re.compile(rf"{_TIME}\[S\d+\]\s*")
_MOSS_CLOSING = re.compile(rf"{_TIME}(?:{_TIME})?(?:\[[S\d.]*)?\Z|\[[S\d.]*\Z")
_MOSS_HINT_LABEL = "热词提示："  # "Hot words:", as the model card has it


class MossFormat(PlainFormat):
    """The model writes each turn as "[0.5][S01]text[2.1]"."""

    def prompt(self, parameters: Any) -> Any:
        """Appends a hint to the default instruction. vLLM alone would put the hint in its place."""
        from vllm.model_executor.models import moss_transcribe_diarize as moss

        if hint := parameters.request_prompt:
            hint = f"{moss.DEFAULT_MOSS_TRANSCRIBE_DIARIZE_PROMPT}{_MOSS_HINT_LABEL}{hint}"
        return super().prompt(replace(parameters, request_prompt=hint))

    def read(self, completion: Completion) -> Transcription:
        """Returns timed spans. Speaker numbers are dropped, since they hold only within a window.

        vLLM's own parser gives nothing for an answer that was cut off.
        """
        tokens, whole = completion.token_ids, completion.text

        def characters_through(index: int) -> int:
            return len(self._tokenizer.decode(tokens[: index + 1], skip_special_tokens=True))

        openings = list(_MOSS_OPENING.finditer(whole))
        starts = [(0.0, 0), *((float(opening[1]), opening.end()) for opening in openings)]
        ends = [*(opening.start() for opening in openings), len(whole)]
        spans: list[Span] = []
        for (start, first), after in zip(starts, ends, strict=True):
            closing = _MOSS_CLOSING.search(whole, first, after)
            if not (text := whole[first : closing.start() if closing else after].strip()):
                continue
            own = slice(
                bisect_right(range(len(tokens)), first, key=characters_through),
                bisect_left(range(len(tokens)), first + len(text), key=characters_through) + 1,
            )
            # Two people may speak at once, but a window's spans must not overlap.
            start = max(start, spans[-1].end or 0) if spans else start
            end = max(start, float(closing[1])) if closing and closing[1] else None
            spans.append(Span(start, end, text, own))
        return Transcription(spans)


_FORMATS = {
    "Qwen3ASRForConditionalGeneration": Qwen3AsrFormat,
    "MossTranscribeDiarizeForConditionalGeneration": MossFormat,
}


def format_for(architecture: Any, tokenizer: Any) -> PlainFormat:
    """Chooses by the model's class in vLLM, or by a class that it derives from."""
    known = (_FORMATS[base.__name__] for base in architecture.__mro__ if base.__name__ in _FORMATS)
    return next(known, PlainFormat)(architecture, tokenizer)
