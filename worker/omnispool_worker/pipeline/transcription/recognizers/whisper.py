"""Whisper's recognizer, whose first try at a window takes two shortcuts.

A short window gets less padding than the 30 s that Whisper was trained on, which spares the encoder
work. Brief speech is transcribed without timestamps, which makes Whisper mishear less. Each
shortcut is undone if the transcript shows a need, so a first try takes up to three requests.
"""

import re

import structlog

from omnispool_worker.families.whisper import Whisper
from omnispool_worker.media.audio.pauses import main_pause
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.checks import check_passages
from omnispool_worker.pipeline.transcription.findings import Problem
from omnispool_worker.pipeline.transcription.measures import (
    clear_voice_seconds,
    ended_well,
    is_not_speech,
    letters,
)
from omnispool_worker.pipeline.transcription.recognizer import Options, Recognition
from omnispool_worker.pipeline.transcription.recognizers.prompted import PromptedRecognizer

log = structlog.get_logger()

# Matches text that is repeated once. On sound padded to less than its usual 30 s, Whisper may
# repeat its last sentence, too few times for the loop check to notice.
_ECHO = re.compile(r"(\S.{11,}?)\s*\1")


class WhisperRecognizer(PromptedRecognizer):
    _family: Whisper

    async def recognize(self, window: Window, options: Options) -> Recognition:
        if options.is_retry:
            return await super().recognize(window, options)
        full = self._request(window, options)
        is_brief = window.seconds <= self._criteria.thresholds.max_untimed_seconds
        # Timestamps can be skipped only with voice detection, whose pauses then time the words.
        may_skip_times = is_brief and self._spec.voice_detection
        untimed = self._family.without_times(full) if may_skip_times else None
        may_pad_less = True
        while True:
            request = untimed or full
            shorter = self._family.with_less_padding(request) if may_pad_less else None
            result = await self._transcribe(window, shorter or request, options.language)
            needs_padding = bool(shorter) and self._is_doubtful(result)
            needs_times = bool(untimed) and self._may_lack_an_utterance(result)
            if not (needs_padding or needs_times):
                return result
            start, end = window.bounds
            log.info(
                "undoing a shortcut", padding=needs_padding, times=needs_times, start=start, end=end
            )
            may_pad_less = may_pad_less and not needs_padding
            untimed = None if needs_times else untimed

    def _may_lack_an_utterance(self, result: Recognition) -> bool:
        """Says whether an utterance may have been skipped: the sound has a pause, and few words.

        The caller then retries with timestamps, which show where words are missing.
        """
        limits = self._criteria.thresholds
        usual = limits.usual_speech_rate * clear_voice_seconds(result.window, limits)
        return letters(result.passages) < usual and main_pause(result.window) is not None

    def _is_doubtful(self, result: Recognition) -> bool:
        """Says whether anything is amiss in a transcript that was made with less padding."""
        limits = self._criteria.thresholds
        return (
            not ended_well(result, limits)
            or not result.passages
            or bool(_ECHO.search(" ".join(passage.text for passage in result.passages)))
            or is_not_speech(result, limits)
            or any(f.problem is not Problem.GUESSED_WORDS for f in check_passages(result, limits))
        )
