"""Parakeet: a transducer that times its own words, and can be told no language."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, EngineRequest, LoadedModel
from omnispool_worker.engine.parakeet.messages import MAX_FRAMES, Boost
from omnispool_worker.families.base import Family, Span, Transcription
from omnispool_worker.families.whisper import Whisper
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples

# Each band of the features is scaled to the same spread, so one that is empty, as in a phone call
# or in digital silence, would be blown up into patterns. Noise this faint fills it instead.
_NOISE = 0.001
_MAX_TOKENS = 10 * MAX_FRAMES

# What a hint adds to the score of a term's first token, and of each token that continues it.
_BONUS_TO_START, _BONUS_TO_GO_ON = 4.0, 10.0
_BETWEEN_PHRASES = re.compile(r"[,;\n]|[.!?:](?:\s|$)")
_WORD = re.compile(r"\w+(?:['.-]\w+)*")
_MAX_WORDS_OF_A_NAME = 3

_SPACE = "▁"
_CONTROL_TOKEN = re.compile("<[^<>]+>")
# The vocabulary lacks these letters, so the model gives its token for the unknown in their place.
_LETTERS_BY_PLACE = {
    r"(?<=[Ά-ώ])<unk>(?!\w)": "ς",
    r"(?<=[Ά-ώ])<unk>(?=[Ά-ώ])": "ϋ",
    r"(?<!\w)<unk>(?=[А-я])": "Ё",
    r"(?<=[А-я])<unk>": "ё",
}


@dataclass(frozen=True)
class TimedWord:
    text: str  # with its punctuation
    start: float  # in seconds into the sound
    end: float
    probability: float
    token_ids: list[int]
    logprobs: list[float]


class Parakeet(Family):
    engine = "parakeet"
    detects_language = is_recogniser = times_words = True
    takes_language = False
    language_weights = Whisper.language_weights  # since a Whisper identifies languages for it

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        samples = self.max_window_samples + 2 * SAMPLE_RATE
        # It is the same noise for every request, so that a job run again gives the same words.
        self._noise = np.random.default_rng(0).normal(0, _NOISE, samples).astype(np.float32)
        self.terms_of = lru_cache(64)(self._terms_of)

    def transcription(self, audio: Samples, spec: JobSpec, language: str | None) -> EngineRequest:
        boosts = [
            Boost(token, _BONUS_TO_GO_ON if index else _BONUS_TO_START, not index)
            for tokens in self.terms_of(spec.hint or "").values()
            for index, token in enumerate(tokens)
        ]
        prompt = {"audio": audio + self._noise[: len(audio)], "boosts": boosts}
        return EngineRequest(prompt, spec.max_tokens or _MAX_TOKENS, logprobs=True)

    def read_transcription(self, completion: Completion) -> Transcription:
        text = self.text_of(completion.token_ids).strip()
        return Transcription([Span(0, None, text)] if text else [])

    def read_words(self, completion: Completion, lead_seconds: float) -> list[TimedWord]:
        """Returns the words, with their times counted from `lead_seconds` into the sound."""
        tokens, logprobs, times = completion.token_ids, completion.logprobs, completion.token_times
        pieces = list(map(self.model.tokenizer.id_to_token, tokens))
        starts = [at for at, piece in enumerate(pieces) if piece.startswith(_SPACE) or not at]
        words = []
        for first, after in pairwise([*starts, len(pieces)]):
            # Punctuation often comes at the end of the following pause, so its time is left out.
            spoken = [at for at in range(first, after) if any(map(str.isalnum, pieces[at]))]
            spoken, own = spoken or [first], slice(first, after)
            if text := self.text_of(tokens[own]).strip():
                start, end = (
                    max(0, time - lead_seconds) for time in (times[first][0], times[spoken[-1]][1])
                )
                chance = sum(math.exp(logprobs[at]) for at in spoken) / len(spoken)
                words.append(TimedWord(text, start, end, chance, tokens[own], logprobs[own]))
        return words

    def text_of(self, token_ids: list[int]) -> str:
        text = "".join(map(self.model.tokenizer.id_to_token, token_ids)).replace(_SPACE, " ")
        if "<" not in text:
            return text
        for place, letter in _LETTERS_BY_PLACE.items():
            text = re.sub(place, letter, text)
        return _CONTROL_TOKEN.sub("", text)

    def _terms_of(self, hint: str) -> dict[str, list[int]]:
        """Returns the tokens of each word of the hint that is worth boosting.

        Common words have few tokens. They are left out, the more so from a hint in prose.
        """
        terms = {}
        for words in map(_WORD.findall, _BETWEEN_PHRASES.split(hint)):
            fewest_tokens = 2 if len(words) <= _MAX_WORDS_OF_A_NAME else 3
            for word in words:
                tokens = self.model.tokenizer.encode(word, add_special_tokens=False).ids
                if len(tokens) >= fewest_tokens:
                    terms[word] = tokens
        return terms
