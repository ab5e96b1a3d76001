"""Parakeet's recognizer, which makes sentences of its timed words and names their language."""

from bisect import bisect_left
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from omnispool.words import ends_a_sentence
from omnispool_worker.engine.interface import Finish
from omnispool_worker.families.parakeet import Parakeet, TimedWord
from omnispool_worker.helper_models.messages import SpokenLanguage
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, FRAME_SECONDS, Samples
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.findings import Criteria
from omnispool_worker.pipeline.transcription.recognizer import (
    Options,
    Passage,
    Recognition,
    RecognizedWord,
)
from omnispool_worker.pipeline.transcription.recognizers.hints import respell
from omnispool_worker.pipeline.transcription.recognizers.prompted import Generate
from omnispool_worker.pipeline.transcription.recognizers.voiced_words import on_the_voice
from omnispool_worker.pipeline.transcription.text_languages import (
    languages_of_sentences,
    sure_language_of,
)
from omnispool_worker.pipeline.transcription.written_forms import to_written_forms

T = TypeVar("T")
Identify = Callable[[Window], Awaitable[SpokenLanguage]]

_FRAMES_BEFORE, _FRAMES_AFTER, _QUIET_FRAMES = 8, 16, 4


class _Answer(NamedTuple):
    words: list[TimedWord]
    boosted: list[TimedWord]  # from decoding again with the hint's terms favoured
    finish: Finish


class ParakeetRecognizer:
    def __init__(
        self, family: Parakeet, criteria: Criteria, generate: Generate, identify: Identify
    ) -> None:
        self._family, self._criteria = family, criteria
        self._generate, self._identify = generate, identify
        # Results are cached by range of sound. `Options` do not change what Parakeet transcribes,
        # so a retry of the same range reuses its result.
        self._answers: dict[tuple[int, int], _Answer] = {}
        self._languages: dict[tuple[float, float], SpokenLanguage] = {}

    async def recognize(self, window: Window, options: Options) -> Recognition:
        """Uses `options.language` only to label text that is too short to show its language."""
        key = int(window.sources[0]), len(window)
        if key not in self._answers:
            self._answers[key] = await self._transcribe(window)
        words, boosted, finish = self._answers[key]
        criteria, sentences = self._criteria, _sentences(words)
        texts = [" ".join(word.text for word in sentence) for sentence in sentences]
        chances = sure_language_of(" ".join(texts), criteria)
        language = next(iter(chances), options.language)
        languages = languages_of_sentences(texts, language, criteria)
        passages = []
        for code, run in groupby(zip(languages, sentences, strict=True), key=lambda pair: pair[0]):
            own = [word for _, sentence in run for word in sentence]
            passages += self._passages(window, own, boosted, code)
        return Recognition(window, passages, finish, language, chances)

    async def detect_language(self, window: Window) -> Recognition:
        if window.bounds not in self._languages:
            self._languages[window.bounds] = await self._identify(window)
        spoken = self._languages[window.bounds]
        return Recognition(
            window,
            [],
            language_probabilities=spoken.probabilities,
            no_speech_probability=spoken.no_speech_probability,
        )

    async def apply_hint(self, window: Window, passages: list[Passage]) -> list[Passage]:
        return passages

    def text_of(self, token_ids: list[int]) -> str:
        return self._family.text_of(token_ids)

    async def _transcribe(self, window: Window) -> _Answer:
        family, spec = self._family, self._criteria.spec
        audio, lead = _with_margins(window)
        completion = await self._generate(family.transcription(audio, spec, None), window.seconds)
        words = on_the_voice(family.read_words(completion, lead), window)
        boosted = family.read_words(completion.boosted, lead) if completion.boosted else []
        return _Answer(words, boosted, completion.finish)

    def _passages(
        self,
        window: Window,
        spoken: list[TimedWord],
        boosted: list[TimedWord],
        language: str | None,
    ) -> list[Passage]:
        """Makes a passage of each sentence, and ends one wherever words may have been skipped."""
        plain = _recognized(spoken)
        if boosted:
            terms = self._family.terms_of(self._criteria.spec.hint)
            plain = [word for own in respell(plain, _recognized(boosted), terms) for word in own]
        written = to_written_forms(plain, language)
        gap = self._criteria.thresholds.min_gap_seconds
        cuts = [
            index
            for index, (before, after) in enumerate(pairwise(written), 1)
            if ends_a_sentence(before.text) or _times(after)[0] - _times(before)[1] >= gap
        ]
        # One written word may stand for several spoken ones, so the two are matched by time.
        starts = [word.start for word in spoken]
        spoken_cuts = [bisect_left(starts, _times(written[cut])[0]) for cut in cuts]
        return [
            _passage(window, *parts, language)
            for parts in zip(_cut(written, cuts), _cut(spoken, spoken_cuts), strict=True)
        ]


def _with_margins(window: Window) -> tuple[Samples, float]:
    """Returns the sound with enough quiet at both ends, and the seconds that were put before it.

    Speech that starts or stops abruptly makes the model drop digits or add a last word. The margins
    repeat the window's quietest frames, since true silence would shift the features' levels.
    """
    audio = window.audio()
    frames = audio[: len(audio) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    quiet = frames[np.square(frames).sum(axis=1).argsort()[:_QUIET_FRAMES]]
    lead = max(0, _FRAMES_BEFORE - int(window.voiced.argmax()))
    tail = max(0, _FRAMES_AFTER - int(window.voiced[::-1].argmax()))
    before, after = (np.resize(quiet, count * FRAME_SAMPLES) for count in (lead, tail))
    return np.concatenate([before, audio, after]), lead * FRAME_SECONDS


def _recognized(words: list[TimedWord]) -> list[RecognizedWord]:
    return [RecognizedWord(f"{w.text} ", w.probability, (w.start, w.end)) for w in words]


def _sentences(words: list[TimedWord]) -> list[list[TimedWord]]:
    ends = [index for index, word in enumerate(words[:-1], 1) if ends_a_sentence(word.text)]
    return _cut(words, ends) if words else []


def _cut(items: list[T], cuts: list[int]) -> list[list[T]]:
    return [items[start:end] for start, end in pairwise([0, *cuts, len(items)])]


def _times(word: RecognizedWord) -> tuple[float, float]:
    assert word.times
    return word.times


def _passage(
    window: Window,
    words: list[RecognizedWord],
    spoken: list[TimedWord],
    language: str | None,
) -> Passage:
    frames = window.frames_between(_times(words[0])[0], _times(words[-1])[1])
    offset = frames.start * FRAME_SECONDS
    return Passage(
        window[frames],
        "".join(word.text for word in words).strip(),
        [token for word in spoken for token in word.token_ids],
        [logprob for word in spoken for logprob in word.logprobs],
        [
            replace(
                word, times=(max(0, _times(word)[0] - offset), max(0, _times(word)[1] - offset))
            )
            for word in words
        ],
        language,
    )
