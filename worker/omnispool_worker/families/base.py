"""What every family provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Notice
from omnispool_worker.engine.configuration import VllmChanges
from omnispool_worker.engine.interface import Completion, EngineRequest, LoadedModel
from omnispool_worker.media.audio.mixing import Samples
from omnispool_worker.media.audio.windows import MAX_SAMPLES


@dataclass(frozen=True)
class Span:
    """A text with its times, in seconds into a window. `end` is None if the model gave none."""

    start: float
    end: float | None
    text: str
    # Selects the tokens of the model's output that make up this span.
    tokens: slice = field(default_factory=lambda: slice(None), compare=False)


@dataclass(frozen=True)
class Transcription:
    """The model's output for one request, as its family has parsed it."""

    spans: list[Span]
    language: str | None = None  # the language that the model wrote in
    # The few likeliest languages, by the model's own probabilities before any language was forced.
    language_probabilities: dict[str, float] = field(default_factory=dict)
    no_speech_probability: float = 0


class Family(ABC):
    """Knows one architecture's prompts and output."""

    engine: ClassVar[Literal["vllm", "parakeet"]] = "vllm"
    engine_arguments: ClassVar[dict[str, Any]] = {}
    vllm_changes: ClassVar[VllmChanges] = VllmChanges()
    # Environment variables that the family needs. They override the operator's own values.
    environment: ClassVar[dict[str, str]] = {}
    detects_language = False
    # False if the model writes in whichever language it hears, and cannot be told one.
    takes_language = True
    times_words = False  # true if the model gives word times itself, without the aligner
    # True if the model writes all that it hears and nothing else, which a chat model may not do.
    # Its words can then be checked against the detected speech.
    is_recogniser = False
    max_window_samples = MAX_SAMPLES
    # True if the model treats a hint as the preceding transcript, and so may skip speech that
    # repeats the hint.
    hint_may_cost_words = False
    # The detected probability of each of these languages is multiplied by its factor, which is
    # below 1, because the model detects that language too readily.
    language_weights: ClassVar[dict[str, float]] = {}

    def __init__(self, model: LoadedModel) -> None:
        self.model = model

    def check(self, spec: JobSpec) -> list[Notice]:
        """Returns warnings about the job's options, or raises if this model cannot honour them."""
        return []

    @abstractmethod
    def transcription(self, audio: Samples, spec: JobSpec, language: str | None) -> EngineRequest:
        """Returns a greedy request to transcribe or translate one window."""

    def language_detection(self, audio: Samples, spec: JobSpec) -> EngineRequest | None:
        """Returns a request for the language, if the model needs one before it can transcribe.

        The request's output is parsed by `read_transcription`, like that of a transcription.
        """
        return None

    @abstractmethod
    def read_transcription(self, completion: Completion) -> Transcription:
        """Reads the text, and any times and language, from the output for a `transcription`."""

    def text_of(self, token_ids: list[int]) -> str:
        """Returns what these tokens of an answer spell."""
        return str(self.model.tokenizer.decode(token_ids, skip_special_tokens=True))
