"""Parakeet: a transducer that times its own words, and can be told no language."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Notice, WarningCode
from omnispool_worker.engine.interface import Completion, EngineRequest, LoadedModel
from omnispool_worker.engine.parakeet.messages import MAX_FRAMES, Boost
from omnispool_worker.families.base import Family, Span, Transcription
from omnispool_worker.families.whisper import Whisper
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples

# Dither. Each mel band is normalised to the same deviation, which would amplify an empty band, as
# in a phone call or digital silence, into false patterns. This faint noise fills such bands.
_NOISE = 0.001
_MAX_TOKENS = 10 * MAX_FRAMES

# A token that spells part of a term in the job's hint gets a bonus to its score. The bonus grows
# with the letters already matched, since a long prefix is unlikely to belong to another word.
_FIRST_BONUS, _BONUS_A_LETTER, _MOST_BONUS = 4.0, 2.0, 12.0
_BETWEEN_PHRASES = re.compile(r"[,;\n]|[.!?:](?:\s|$)")
_WORD = re.compile(r"\w+(?:['.-]\w+)*")
_MAX_WORDS_OF_A_NAME, _MAX_LETTERS_OF_A_TOKEN = 3, 16

_SPACE = "▁"
_CONTROL_TOKEN = re.compile("<[^<>]+>")
# The vocabulary lacks these letters, so the model writes <unk> for them. Each pattern infers the
# missing letter from the characters around the <unk>.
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
    # A Whisper model identifies the language for Parakeet, so Whisper's corrections apply.
    language_weights = Whisper.language_weights

    def __init__(self, model: LoadedModel) -> None:
        super().__init__(model)
        samples = self.max_window_samples + 2 * SAMPLE_RATE
        # It is the same noise for every request, so that a job run again gives the same words.
        self._noise = np.random.default_rng(0).normal(0, _NOISE, samples).astype(np.float32)
        self.terms_of = lru_cache(16)(self._find_terms)
        self._boosts_of = lru_cache(16)(self._make_boosts)

    def check(self, spec: JobSpec) -> list[Notice]:
        if not spec.temperature:
            return []
        message = f"{spec.model} always writes the likeliest words, so `temperature` was ignored."
        return [Notice(code=WarningCode.OPTION_IGNORED, message=message)]

    def transcription(self, audio: Samples, spec: JobSpec, language: str | None) -> EngineRequest:
        sound = audio + self._noise[: len(audio)]
        prompt = {"audio": sound, "boosts": self._boosts_of(spec.hint or "")}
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
            # A word's end time ignores its punctuation, which the model often emits only after the
            # pause that follows the word.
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

    def _find_terms(self, hint: str) -> list[str]:
        """Returns the words of the hint that are worth boosting.

        Common words have few tokens, so a name is kept only with 2 or more, and other words with 4.
        Every word of a short phrase counts as a name. In a longer phrase, any word after the first
        is a name if it has a capital letter, unless the whole phrase is in capitals.
        """
        terms = []
        for words in map(_WORD.findall, _BETWEEN_PHRASES.split(hint)):
            is_shouted = len(words) > _MAX_WORDS_OF_A_NAME and "".join(words).isupper()
            for index, word in enumerate(map(str.lower, words) if is_shouted else words):
                is_a_name = len(words) <= _MAX_WORDS_OF_A_NAME or (index and not word.islower())
                tokens = self.model.tokenizer.encode(word, add_special_tokens=False)
                if len(tokens) >= (2 if is_a_name else 4):
                    terms.append(word)
        return list(dict.fromkeys(terms))

    def _make_boosts(self, hint: str) -> list[Boost]:
        """Boosts every token that spells part of a term, as a rare word may be split anywhere."""
        boosts, offset = [], 0
        for term in self.terms_of(hint):
            spelt = _SPACE + term
            for start in range(len(spelt)):
                bonus = min(_FIRST_BONUS + _BONUS_A_LETTER * max(0, start - 1), _MOST_BONUS)
                for end in range(start + 1, min(len(spelt), start + _MAX_LETTERS_OF_A_TOKEN) + 1):
                    if (token := self.model.tokenizer.token_to_id(spelt[start:end])) is not None:
                        boosts.append(Boost(token, bonus, start and offset + start, offset + end))
            offset += len(spelt)
        return boosts
