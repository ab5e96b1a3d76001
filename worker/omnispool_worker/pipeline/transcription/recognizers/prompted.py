"""Asking the model about a stretch of a window, and what it answered."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from uuid import uuid4

from omnispool.schemas.results import SegmentDetails
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.families.base import Span, Transcription
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import Attempt, WindowOutcome
from omnispool_worker.pipeline.transcription.segment_times import frames_of

_LOWEST_LOGPROB = -1000.0  # JSON has no infinity
# Whisper's own test: text that shrinks more than this is mostly repetition.
_LOOP_COMPRESSION = 2.4


@dataclass(frozen=True)
class Passage:
    """Holds one span's words, with the sound that they are for and how sure the model was."""

    window: Window  # the span's own frames
    text: str
    token_ids: list[int]
    logprobs: list[float]
    language: str | None = None
    temperature: float = 0
    skipped_times: bool = False  # as for its draft

    @property
    def mean_logprob(self) -> float:
        """Gives the mean over its tokens, or 0 if the engine was not asked for them."""
        return sum(max(v, _LOWEST_LOGPROB) for v in self.logprobs) / max(1, len(self.logprobs))

    def details(self) -> SegmentDetails:
        """Returns its tokens and probabilities as a result shows them."""
        return SegmentDetails(
            tokens=self.token_ids,
            avg_logprob=self.mean_logprob,
            temperature=self.temperature,
            no_speech_prob=1 - float(self.window.probabilities.mean()),
        )


@dataclass(frozen=True)
class Draft:
    """Holds the outcome of one request, which may yet be rejected."""

    window: Window
    transcription: Transcription
    completion: Completion
    temperature: float = 0
    is_fully_padded: bool = True
    skipped_times: bool = False  # the model can give times, and was asked for none

    @property
    def language(self) -> str | None:
        """Gives the language that it was written in."""
        return self.transcription.language

    @cached_property
    def loops(self) -> bool:
        """Says whether the text mostly repeats itself."""
        text = " ".join(span.text for span in self.transcription.spans)
        # Measured in characters: scripts of three bytes a character always compress well.
        repetitive = len(text) > _LOOP_COMPRESSION * len(
            zlib.compress(text.encode(errors="replace"))
        )
        return self.completion.finish == "repetition" or repetitive

    @property
    def usable(self) -> bool:
        """Says whether the model stopped by itself, and without looping."""
        return self.completion.finish == "stop" and not self.loops

    @cached_property
    def passages(self) -> list[Passage]:
        """Gives a passage for each span."""
        return [self._passage(span) for span in self.transcription.spans]

    @cached_property
    def mean_logprob(self) -> float | None:
        """Gives the mean over the tokens of its words, if the engine gave any."""
        logprobs = [value for passage in self.passages for value in passage.logprobs]
        return sum(logprobs) / len(logprobs) if logprobs else None

    def _passage(self, span: Span) -> Passage:
        return Passage(
            self.window[slice(*frames_of(span, self.window))],
            span.text,
            self.completion.token_ids[span.tokens],
            self.completion.logprobs[span.tokens],
            self.language,
            self.temperature,
            self.skipped_times,
        )


class Drafter:
    """Makes one window's requests, and counts them toward its usage."""

    def __init__(self, attempt: Attempt, outcome: WindowOutcome) -> None:
        self.spec, self.family = attempt.spec, attempt.family
        self._attempt, self._outcome = attempt, outcome
        self._id = uuid4().hex

    async def draft(
        self,
        window: Window,
        language: str | None,
        *,
        temperature: float | None = None,
        with_hint: bool = False,
        with_less_padding: bool = False,
        without_times: bool = False,
    ) -> Draft:
        """Transcribes the window once. Without a language, the model detects it."""
        spec, family, audio = self.spec, self.family, window.audio()
        detected = None
        if language is None and (detection := family.language_detection(audio, spec)):
            detected = (await self._run(window, detection)).transcription
            language = detected.language
        if family.hint_may_cost_words and not with_hint:
            spec = spec.model_copy(update={"hint": None})
        request = family.transcription(audio, spec, language)
        untimed = family.without_times(request) if without_times else None
        request = untimed or request
        cheaper = family.with_less_padding(request) if with_less_padding else None
        request = replace(
            cheaper or request,
            logprobs=request.logprobs or spec.segment_details or spec.gives_words,
            max_tokens=min(request.max_tokens, spec.max_tokens or request.max_tokens),
            temperature=max(temperature or 0, spec.temperature or 0),
            seed=(spec.seed or 0) if temperature else spec.seed,
        )
        draft = await self._run(window, request)
        transcription = replace(
            draft.transcription,
            language=language or draft.language,
            language_probabilities=(detected or draft.transcription).language_probabilities,
        )
        return replace(
            draft,
            transcription=transcription,
            is_fully_padded=cheaper is None,
            skipped_times=untimed is not None,
        )

    async def probe(self, window: Window) -> Draft:
        """Asks only for the language."""
        spec, audio = self.spec.model_copy(update={"hint": None}), window.audio()
        request = self.family.language_detection(audio, spec)
        request = request or self.family.transcription(audio, spec, None)
        return await self._run(window, replace(request, max_tokens=1))

    async def _run(self, window: Window, request: EngineRequest) -> Draft:
        # Every stretch is one run of the window's frames.
        sound_id = f"{self._id}/{window.sources[0]}/{len(window)}"
        completion = await self._attempt.generate(replace(request, sound_id=sound_id))
        self._outcome.count(completion, window.seconds)
        transcription = self.family.read_transcription(completion)
        return Draft(window, transcription, completion, request.temperature)
