"""Whisper's recognizer, whose first try at a window takes two shortcuts.

A short window gets less padding than the 30 s that Whisper was trained on, which spares the encoder
work. Brief speech is transcribed without timestamps, which makes Whisper mishear less. Each
shortcut is undone if the transcript shows a need, so a first try takes up to three requests.
"""

from dataclasses import replace

import structlog

from omnispool_worker.families.whisper import Whisper
from omnispool_worker.media.audio.pauses import main_pause
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.checks import check_passages
from omnispool_worker.pipeline.transcription.findings import Problem
from omnispool_worker.pipeline.transcription.languages import has_clear_language
from omnispool_worker.pipeline.transcription.measures import (
    clear_voice_seconds,
    ended_well,
    is_not_speech,
    letters,
)
from omnispool_worker.pipeline.transcription.recognizer import Options, Recognition
from omnispool_worker.pipeline.transcription.recognizers.prompted import PromptedRecognizer

log = structlog.get_logger()

_PHRASE_TOKENS = 4


class WhisperRecognizer(PromptedRecognizer):
    _family: Whisper

    async def recognize(self, window: Window, options: Options) -> Recognition:
        if options.is_retry:
            return await super().recognize(window, options)
        full = self._request(window, options)
        untimed = self._family.without_times(full) if self._is_brief_speech(window) else None
        may_pad_less = True
        while True:
            request = untimed or full
            shorter = self._family.with_less_padding(request) if may_pad_less else None
            result = await self._transcribe(window, shorter or request, options.language)
            needs_padding = bool(shorter) and self._is_doubtful(result)
            needs_times = bool(untimed) and self._may_lack_an_utterance(result)
            if not (needs_padding or needs_times):
                passages = [replace(p, is_unsegmented=bool(untimed)) for p in result.passages]
                return replace(result, passages=passages)
            start, end = window.bounds
            log.info(
                "undoing a shortcut", padding=needs_padding, times=needs_times, start=start, end=end
            )
            may_pad_less = may_pad_less and not needs_padding
            untimed = None if needs_times else untimed

    def _is_brief_speech(self, window: Window) -> bool:
        """Says whether the voice detector can time the window's words in Whisper's place."""
        limits = self._criteria.thresholds
        unclear_seconds = window.voiced_seconds - clear_voice_seconds(window, limits)
        return (
            self._spec.voice_detection
            and window.seconds <= limits.max_untimed_seconds
            and unclear_seconds <= limits.max_untimed_unclear_seconds
        )

    def _may_lack_an_utterance(self, result: Recognition) -> bool:
        """Says whether a voice that pauses got few words. Only times can show what was skipped."""
        limits = self._criteria.thresholds
        usual = limits.usual_speech_rate * clear_voice_seconds(result.window, limits)
        return letters(result.passages) < usual and main_pause(result.window) is not None

    def _is_doubtful(self, result: Recognition) -> bool:
        """Says whether anything is amiss in a transcript that was made with less padding."""
        limits, logprob = self._criteria.thresholds, result.mean_logprob
        return (
            not ended_well(result, limits)
            or logprob is None
            or logprob < limits.short_padding_logprob
            or not has_clear_language(result, self._criteria)
            or _repeats_a_phrase(result)
            or is_not_speech(result, limits)
            or any(f.problem is not Problem.GUESSED_WORDS for f in check_passages(result, limits))
        )


def _repeats_a_phrase(result: Recognition) -> bool:
    """With little silence to end on, Whisper may confidently write a sentence a second time."""
    tokens = [token for passage in result.passages for token in passage.token_ids]
    starts = range(len(tokens) - _PHRASE_TOKENS + 1)
    return len({tuple(tokens[at : at + _PHRASE_TOKENS]) for at in starts}) < len(starts)
