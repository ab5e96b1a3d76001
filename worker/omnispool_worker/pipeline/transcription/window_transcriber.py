"""Getting all the words of one window, though a model may skip, loop or run out of room."""

import re
import zlib
from dataclasses import dataclass, replace

from omnispool.schemas.results import Notice, Segment, SegmentDetails, WarningCode
from omnispool_worker.engine.interface import Completion
from omnispool_worker.families.base import Span, Transcription
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.windows import Window, best_cut
from omnispool_worker.pipeline.attempt import Attempt, WindowOutcome
from omnispool_worker.pipeline.transcription.segment_times import (
    frames_of,
    to_segments,
    untranscribed_stretches,
)
from omnispool_worker.pipeline.transcription.word_times import untimed_segment

RETRY_TEMPERATURES = (0.4, 0.8)
_MIN_SECONDS_TO_HALVE = 8
_MAX_DEPTH = 3
_LOWEST_LOGPROB = -1000.0  # JSON has no infinity
# Whisper's own test: text that shrinks more than this is mostly repetition.
_LOOP_COMPRESSION = 2.4
_REPEATS = re.compile(r"(.{1,200}?)\1{4,}", re.DOTALL)


class WindowTranscript(WindowOutcome):
    """Holds the segments and the language of one window."""

    segments: list[Segment] = []
    channel: int | None = None
    language: str | None = None
    language_confidence: float = 1
    voiced_seconds: float = 0
    voices: str | None = None  # an encoded WindowVoices, in Base64


@dataclass(frozen=True)
class Draft:
    """Holds the outcome of one request, which may yet be rejected."""

    transcription: Transcription
    completion: Completion
    temperature: float

    @property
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

    def details(self, window: Window, span: Span) -> SegmentDetails:
        """Returns the tokens and probabilities of one span."""
        logprobs = [max(value, _LOWEST_LOGPROB) for value in self.completion.logprobs[span.tokens]]
        speech = window.probabilities[slice(*frames_of(span, window))]
        return SegmentDetails(
            tokens=self.completion.token_ids[span.tokens],
            avg_logprob=sum(logprobs) / max(1, len(logprobs)),
            temperature=self.temperature,
            no_speech_prob=1 - float(speech.mean()),
        )


class WindowTranscriber:
    """Fills in one window's transcript."""

    def __init__(self, attempt: Attempt, transcript: WindowTranscript) -> None:
        self._attempt = attempt
        self._transcript = transcript

    async def draft(self, window: Window, temperature: float | None = None) -> Draft:
        """Makes one request, in the transcript's language or, if it has none, the detected one."""
        spec = self._attempt.spec
        request = self._attempt.family.transcription(
            window.audio(), spec, self._transcript.language
        )
        temperature_used = max(temperature or 0, spec.temperature or 0)
        completion = await self._attempt.generate(
            replace(
                request,
                logprobs=request.logprobs or spec.segment_details or spec.gives_words,
                max_tokens=min(request.max_tokens, spec.max_tokens or request.max_tokens),
                temperature=temperature_used,
                seed=(spec.seed or 0) if temperature else spec.seed,
            )
        )
        self._transcript.count(completion, window.seconds)
        return Draft(
            self._attempt.family.read_transcription(completion), completion, temperature_used
        )

    async def detect_language(self, window: Window) -> Transcription:
        """Detects the language without the hint, whose own language would bias it."""
        family, spec = self._attempt.family, self._attempt.spec
        request = family.transcription(window.audio(), spec.model_copy(update={"hint": None}), None)
        completion = await self._attempt.generate(replace(request, max_tokens=1))
        self._transcript.count(completion, window.seconds)
        return family.read_transcription(completion)

    async def transcribe(self, window: Window, draft: Draft | None = None, depth: int = 0) -> None:
        """Adds the window's segments, decoding again what looped, was cut off or was skipped."""
        draft = draft or await self.draft(window)
        failed = not draft.usable or not draft.transcription.spans
        if failed and depth == 0 and window.seconds >= _MIN_SECONDS_TO_HALVE:
            # Other bounds break most loops without guessing, and give each half its own room.
            cut = best_cut(window, len(window) // 3, 2 * len(window) // 3)
            for half in (window[:cut], window[cut:]):
                if half.voiced.any():
                    await self.transcribe(half, depth=1)
            return
        draft = draft if draft.usable else await self._retry_warmer(window, draft)
        transcription = draft.transcription
        for span in transcription.spans:
            for segment in self._segments_of(window, span, draft.completion):
                if self._attempt.spec.segment_details:
                    segment.details = draft.details(window, span)
                self._transcript.segments.append(segment)
        for stretch in untranscribed_stretches(window, transcription):
            if transcription.spans and depth < _MAX_DEPTH:
                await self.transcribe(window[stretch], depth=depth + 1)
            else:
                what = "has a voice for which the model gave no words"
                self._flag(WarningCode.SPEECH_NOT_TRANSCRIBED, window[stretch], what)

    def _segments_of(self, window: Window, span: Span, completion: Completion) -> list[Segment]:
        if self._attempt.spec.gives_words:
            return [untimed_segment(window, span, completion, self._attempt.family)]
        return to_segments(window, span)

    async def _retry_warmer(self, window: Window, first: Draft) -> Draft:
        for temperature in RETRY_TEMPERATURES:
            draft = await self.draft(window, temperature)
            if draft.usable and draft.transcription.spans:
                return draft
        if not first.loops:
            self._flag(
                WarningCode.OUTPUT_CUT_OFF, window, "ran out of tokens, so words are missing"
            )
            return first
        self._flag(
            WarningCode.OUTPUT_LOOPED, window, "has text that repeats itself and may be wrong"
        )
        if first.completion.finish == "stop":  # it ended by itself, so perhaps it was really said
            return first
        spans = [replace(s, text=_REPEATS.sub(r"\1\1", s.text)) for s in first.transcription.spans]
        return replace(first, transcription=replace(first.transcription, spans=spans))

    def _flag(self, code: WarningCode, window: Window, what: str) -> None:
        start, end = (int(window.sources[index]) * FRAME_SECONDS for index in (0, -1))
        message = f"The stretch from {start:.1f} s to {end:.1f} s {what}."
        self._transcript.notices.append(Notice(code=code, message=message))
