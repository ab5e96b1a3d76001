"""The implementations of `Recognizer`, and the choice of one for a model's family."""

from omnispool_worker.families.base import Family
from omnispool_worker.families.whisper import Whisper
from omnispool_worker.pipeline.transcription.findings import Criteria
from omnispool_worker.pipeline.transcription.recognizer import Recognizer
from omnispool_worker.pipeline.transcription.recognizers.prompted import (
    Generate,
    PromptedRecognizer,
)
from omnispool_worker.pipeline.transcription.recognizers.whisper import WhisperRecognizer


def recognizer_for(family: Family, criteria: Criteria, generate: Generate) -> Recognizer:
    if isinstance(family, Whisper):
        return WhisperRecognizer(family, criteria, generate)
    return PromptedRecognizer(family, criteria, generate)
