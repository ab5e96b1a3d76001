"""The recognizer for the family `speech`, most of whose models cannot say that they hear music."""

from contextlib import suppress
from dataclasses import replace

from omnispool.errors import PermanentFault, TransientFault
from omnispool_worker.families.base import Family
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.findings import Criteria
from omnispool_worker.pipeline.transcription.measures import has_weak_voice, is_not_speech
from omnispool_worker.pipeline.transcription.recognizer import Options, Recognition
from omnispool_worker.pipeline.transcription.recognizers.parakeet import Identify
from omnispool_worker.pipeline.transcription.recognizers.prompted import (
    Generate,
    PromptedRecognizer,
)


class SpeechRecognizer(PromptedRecognizer):
    def __init__(
        self, family: Family, criteria: Criteria, generate: Generate, identify: Identify
    ) -> None:
        super().__init__(family, criteria, generate)
        self._identify = identify

    async def recognize(self, window: Window, options: Options) -> Recognition:
        """Transcribes the window. If its voice is weak, a helper checks that it is speech."""
        result = await super().recognize(window, options)
        is_unjudged = self._criteria.voice_means_words and not result.language_probabilities
        if is_unjudged and result.passages and has_weak_voice(window):
            # If the language detector is unavailable, skip this check and keep the transcript.
            with suppress(PermanentFault, TransientFault):
                spoken = await self._identify(window)
                judged = replace(result, language_probabilities=spoken.probabilities)
                # Return the detector's probabilities only for noise, so that the checks reject it.
                # For speech, they would also decide which language is written.
                if is_not_speech(judged, self._criteria.thresholds):
                    return judged
        return result
