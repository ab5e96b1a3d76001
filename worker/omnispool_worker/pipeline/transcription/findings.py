"""The criteria that the checks of a transcript use, and the findings that they return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto

from omnispool.models.thresholds import Thresholds
from omnispool.schemas.requests import JobSpec
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.transcription.recognizer import Passage, Recognition


@dataclass(frozen=True)
class Criteria:
    """Everything that a check may know besides the transcript itself."""

    spec: JobSpec
    thresholds: Thresholds
    language_weights: Mapping[str, float]
    # If true, voiced sound without words counts as an error. That needs a model that writes
    # verbatim, and voice detection, without which any sound counts as voice.
    voice_means_words: bool
    main_language: str | None = None  # of the whole recording
    model_languages: tuple[str, ...] | None = None  # None if the catalogue states no limit
    takes_language: bool = True  # whether the model can be told which language to write


class Problem(StrEnum):
    NOT_SPEECH = auto()  # the sound is music or noise, so its words are invented
    BRIEF_NOISE = auto()  # the sound is music or noise, and too short to contain a word
    MIXED_LANGUAGES = auto()  # the language may change within the sound
    DOUBTFUL_LANGUAGE = auto()  # another language may give a better transcript
    UNKNOWN_LANGUAGE = auto()
    EXCLUDED_LANGUAGE = auto()  # the speech is in a language that the job does not allow
    # The next four are for a model that cannot be told the language.
    UNNAMED_LANGUAGE = auto()  # the text is too short to show its language
    SUSPECT_LANGUAGE = auto()  # an unsupported language may have given gibberish or no words
    UNSUPPORTED_LANGUAGE = auto()  # the model cannot write what was spoken
    UNEXPECTED_LANGUAGE = auto()  # the words are right, but not in the job's language
    LOOP = auto()
    CUT_OFF = auto()  # the model ran out of tokens
    NO_WORDS = auto()
    SKIPPED_SENTENCE = auto()
    FAR_TOO_FEW_WORDS = auto()
    FEW_WORDS = auto()  # words may be missing, as when a repeated sentence is written once
    GUESSED_WORDS = auto()
    GAP = auto()  # detected speech that no transcribed phrase covers


@dataclass(frozen=True)
class Block:
    """A range of sound and its passages, which can be replaced without cutting a word."""

    window: Window
    passages: list[Passage]


@dataclass(frozen=True)
class Finding:
    problem: Problem
    window: Window  # where the problem is, which gives a warning its times
    block: Block  # the range around the problem that a retry replaces
    details: dict[str, str | None] = field(default_factory=dict)  # for the warning's message

    @classmethod
    def in_all_of(
        cls, recognition: Recognition, problem: Problem, **details: str | None
    ) -> "Finding":
        block = Block(recognition.window, recognition.passages)
        return cls(problem, recognition.window, block, details)
