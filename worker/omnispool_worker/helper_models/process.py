"""A process that runs helper models. It loads each on its first use, and then keeps it."""

import re
import traceback
from collections.abc import Callable
from functools import cache
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.runtime.heap import trim_heap_when_idle
from omnispool.runtime.isolated_process import Connection, serve
from omnispool.text import storable
from omnispool_worker.helper_models import canary
from omnispool_worker.helper_models.entities import EntityFinder
from omnispool_worker.helper_models.messages import (
    HELPER_MESSAGES,
    Command,
    FindEntities,
    FindVoices,
    IdentifyLanguage,
    ReadText,
    SettleSpeakers,
    TimeWords,
    Weights,
)
from omnispool_worker.helper_models.ocr import TextReader
from omnispool_worker.helper_models.speakers.diarization import settle_speakers
from omnispool_worker.helper_models.speakers.embedding import Ge2e, WeSpeaker
from omnispool_worker.helper_models.speakers.segmentation import Segmentation
from omnispool_worker.helper_models.speakers.voices import find_voices
from omnispool_worker.helper_models.weights import unavailable
from omnispool_worker.helper_models.words.aligner import Aligner
from omnispool_worker.helper_models.words.timing import time_words
from omnispool_worker.media.decoder.messages import Failure

# Helper processes get a lower CPU priority than the engine, which all jobs depend on.
_NICENESS = 5
# Error messages of torch, onnxruntime and the OS that mean a lack of resources or a failing device.
# Such an error is transient, and does not show that the weights are bad.
_PASSING_TROUBLE = re.compile(
    r"MemoryError|out of memory|(cannot|can't|failed to|unable to) allocate|ALLOC_FAILED|bad_alloc|"
    r"busy or unavailable|temporarily unavailable|too many open files|input/output error|"
    r"stale file handle|can't start new thread",
    re.IGNORECASE,
)

# For each family of models: its loader, and the self-test that it must pass before its first job.
_FAMILIES: dict[str, tuple[Callable[[str], Any], Callable[[Any], None]]] = {
    "whisper": (Aligner, canary.check_aligner),
    "pyannote": (Segmentation, canary.check_segmentation),
    "ge2e": (Ge2e, canary.check_embedding),
    "wespeaker": (WeSpeaker, canary.check_embedding),
    "ner": (EntityFinder, canary.check_entity_finder),
    "rapidocr": (TextReader, canary.check_text_reader),
}


@cache
def _model(weights: Weights) -> Any:
    entry = weights.entry
    load, check = _FAMILIES[entry.family]
    try:
        model = load(weights.path)
        check(model)
    except canary.CanaryFailed as failure:
        raise unavailable(entry.role, f"{entry.name} failed its canary: {failure}") from None
    except Exception as error:
        if _PASSING_TROUBLE.search(f"{type(error).__name__}: {error}"):
            raise  # ending the process frees its memory, and the pool has the job tried again
        traceback.print_exc()  # the message is safe to log: this model has seen no job's data
        reason = str(error).strip().partition("\n")[0]
        cause = f"{entry.name} does not run as a {entry.family} model: {reason}"
        raise unavailable(entry.role, storable(cause)) from None
    return model


def _answer(command: Command) -> object:
    try:
        match command:
            case TimeWords():
                aligner = _model(command.aligner)
                return time_words(aligner, command.window, command.phrases, command.language)
            case IdentifyLanguage():
                return _model(command.aligner).identify_language(command.window.audio())
            case FindVoices():
                models = _model(command.segmentation), _model(command.embedding)
                return find_voices(*models, command.window)
            case SettleSpeakers():
                return settle_speakers(command)
            case FindEntities():
                return _model(command.finder).find(command.passages)
            case ReadText():
                return _model(command.reader).read(command.jpeg)
    except PermanentFault as fault:
        return Failure(Code(fault.code), fault.message)


def _handle(command: Command, connection: Connection) -> None:
    connection.send(_answer(command))


def main() -> None:
    trim_heap_when_idle()
    serve(_handle, HELPER_MESSAGES, _NICENESS)
