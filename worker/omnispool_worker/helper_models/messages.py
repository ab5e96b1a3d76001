"""The messages between a worker and its helper models. Times are seconds into the recording."""

from dataclasses import dataclass
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from omnispool.models.catalogue import HelperEntry
from omnispool_worker.media.audio.mixing import Samples
from omnispool_worker.media.audio.windows import Indices, Mask, Window
from omnispool_worker.media.decoder.messages import Failure
from omnispool_worker.media.decoder.wire_format import format_with_arrays


@dataclass(frozen=True)
class Weights:
    """A helper model's catalogue entry, and the local path of its weights."""

    entry: HelperEntry
    path: str


@dataclass(frozen=True)
class Phrase:
    """Holds words, each with any space that follows it, and the times that the engine gave."""

    words: list[str]
    start: float
    end: float


@dataclass(frozen=True)
class TimeWords:
    """Asks when each word of a window was said."""

    aligner: Weights
    window: Window
    phrases: list[Phrase]
    language: str | None


@dataclass(frozen=True)
class WordTimes:
    """Holds a start and an end for each word, in order."""

    times: list[tuple[float, float]]


@dataclass(frozen=True)
class IdentifyLanguage:
    """Asks the aligner, which is a small Whisper, which language is spoken."""

    aligner: Weights
    window: Window


@dataclass(frozen=True)
class SpokenLanguage:
    probabilities: dict[str, float]  # of each language that Whisper knows
    no_speech_probability: float


@dataclass(frozen=True)
class FindVoices:
    """Asks which voices a window holds, and when each speaks."""

    segmentation: Weights
    embedding: Weights
    window: Window


@dataclass(frozen=True)
class WindowVoices:
    """Holds a window's speech as clips, in each of which one person speaks alone."""

    sources: Indices  # each frame's number in the recording
    at_once: NDArray[np.uint8]  # how many people speak in each frame
    clip_of_frame: Indices  # the number of the clip that each frame is in, or -1 for none
    chunk_starts: Indices  # the first frame of each chunk (one input to the segmentation model)
    # The probability, in percent, that a voice is speaking, shaped (chunk, voice, frame in chunk).
    voices: NDArray[np.uint8]
    # A unit vector for each clip's voice, shaped (clip, dimension).
    embeddings: Samples
    # The same clips' embeddings after a filter that makes them sound like a telephone call.
    narrowband_embeddings: Samples
    is_narrowband: Mask  # whether a clip has no sound above a telephone's band
    is_utterance: Mask  # whether a clip is speech between two pauses, not a fragment or a noise


@dataclass(frozen=True)
class SettleSpeakers:
    """Asks who speaks when in a whole recording, and who said each word."""

    windows: list[bytes]  # each an encoded WindowVoices
    word_times_ms: Indices  # a row of (start, end) for each word
    # Each word has 2 if it ends a sentence, 1 if it ends a phrase, and otherwise 0.
    word_ends: Indices
    same_voice_distance: float
    min_speakers: int | None
    max_speakers: int | None


@dataclass(frozen=True)
class Diarization:
    """Holds the turns and each word's speaker. Speakers are numbered by first appearance."""

    turns: list[tuple[float, float, int]]
    word_speakers: list[int]
    # Another number of speakers that fits the voices nearly as well, if there is one.
    other_count: int | None


@dataclass(frozen=True)
class FindEntities:
    """Asks which names and places some passages of a transcript have."""

    finder: Weights
    passages: list[str]


@dataclass(frozen=True)
class Entities:
    """Holds people's names and places, as they are written."""

    names: list[str]
    places: list[str]


@dataclass(frozen=True)
class ReadText:
    """Asks what is written in a picture."""

    reader: Weights
    jpeg: bytes


@dataclass(frozen=True)
class WrittenText:
    lines: list[str]  # from top to bottom


Command = TimeWords | IdentifyLanguage | FindVoices | SettleSpeakers | FindEntities | ReadText
HELPER_MESSAGES = format_with_arrays(
    *get_args(Command),
    WordTimes,
    SpokenLanguage,
    WindowVoices,
    Diarization,
    Entities,
    WrittenText,
    Failure,
)
