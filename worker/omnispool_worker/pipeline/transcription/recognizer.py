"""What transcription needs from a speech model, whichever engine runs it."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from omnispool_worker.engine.interface import Finish
from omnispool_worker.media.audio.windows import Window

# Logprobs are clamped to this, since JSON cannot hold minus infinity.
_LOWEST_LOGPROB = -1000.0


@dataclass(frozen=True)
class RecognizedWord:
    text: str  # with its punctuation and the space that follows it
    probability: float
    # Its start and end, in seconds from the start of its passage's sound, if the model times words.
    times: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Passage:
    """A phrase or sentence, with the part of the sound in which the model heard it.

    A model that gives no times returns one passage for all of the sound.
    """

    window: Window
    text: str
    token_ids: list[int]
    logprobs: list[float]  # one for each token, or none if the model does not report them
    # A recognizer may leave this empty. The words are then derived from the tokens when needed.
    words: list[RecognizedWord] = field(default_factory=list)
    language: str | None = None
    temperature: float = 0

    @property
    def mean_logprob(self) -> float:
        """The mean over the passage's tokens, or 0 if the model reported none."""
        return sum(max(v, _LOWEST_LOGPROB) for v in self.logprobs) / max(1, len(self.logprobs))


@dataclass(frozen=True)
class Recognition:
    """A model's transcript of a window or of a part of one, before it has been checked."""

    window: Window
    passages: list[Passage]
    finish: Finish = "stop"
    language: str | None = None  # the language in which the text is written
    # The likeliest few languages as the model heard them, even if it was told to write another.
    language_probabilities: dict[str, float] = field(default_factory=dict)
    no_speech_probability: float = 0
    unsupported_language: str | None = None  # the spoken language, if the model cannot write it

    @property
    def mean_logprob(self) -> float | None:
        """The mean over the tokens of all passages, or None if the model reported none."""
        logprobs = [value for passage in self.passages for value in passage.logprobs]
        return sum(logprobs) / len(logprobs) if logprobs else None

    def frames_of(self, passage: Passage) -> slice:
        """Returns where one of the passages lies in `window`."""
        start = int(np.searchsorted(self.window.sources, passage.window.sources[0]))
        return slice(start, start + len(passage.window))


@dataclass(frozen=True)
class Options:
    """What may differ between requests for one window. The rest comes from the job."""

    language: str | None = None  # None leaves the choice to the model
    temperature: float = 0
    # This is False on a window's first try, when a recognizer may take less reliable shortcuts.
    is_retry: bool = True


class Recognizer(Protocol):
    """Turns sound into words. One is made for each window, and knows the job's options."""

    async def recognize(self, window: Window, options: Options) -> Recognition: ...

    async def detect_language(self, window: Window) -> Recognition:
        """Returns the probabilities of languages and of no speech. The passages mean nothing."""

    async def apply_hint(self, window: Window, passages: list[Passage]) -> list[Passage]:
        """Returns the passages with names and terms spelt as in the job's hint.

        The passages given have been through the checks, and share one language. A recognizer that
        uses the hint in `recognize` returns them unchanged.
        """

    def text_of(self, token_ids: list[int]) -> str:
        """Returns what these tokens of a passage spell."""
