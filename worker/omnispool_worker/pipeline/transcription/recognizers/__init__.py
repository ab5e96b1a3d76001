"""The implementations of `Recognizer`, and the choice of one for a model's family."""

from omnispool_worker.families.base import Family
from omnispool_worker.families.parakeet import Parakeet
from omnispool_worker.families.whisper import Whisper
from omnispool_worker.pipeline.transcription.findings import Criteria
from omnispool_worker.pipeline.transcription.recognizer import Recognizer
from omnispool_worker.pipeline.transcription.recognizers.parakeet import (
    Identify,
    ParakeetRecognizer,
)
from omnispool_worker.pipeline.transcription.recognizers.prompted import (
    Generate,
    PromptedRecognizer,
)
from omnispool_worker.pipeline.transcription.recognizers.speech import SpeechRecognizer
from omnispool_worker.pipeline.transcription.recognizers.whisper import WhisperRecognizer


def recognizer_for(
    family: Family, criteria: Criteria, generate: Generate, identify: Identify
) -> Recognizer:
    if isinstance(family, Parakeet):
        return ParakeetRecognizer(family, criteria, generate, identify)
    if isinstance(family, Whisper):
        return WhisperRecognizer(family, criteria, generate)
    if family.is_recogniser:
        return SpeechRecognizer(family, criteria, generate, identify)
    return PromptedRecognizer(family, criteria, generate)
