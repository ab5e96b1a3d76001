"""The result of a job that has succeeded."""

from enum import StrEnum, auto
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from omnispool.schemas.replies import MAY_GROW


class WarningCode(StrEnum):
    """Names what a result warns of. The codes are stable, and docs/errors.md explains each."""

    NO_SPEECH = auto()
    SOUND_SKIPPED = auto()
    SPEECH_NOT_TRANSCRIBED = auto()
    MIXED_LANGUAGES = auto()
    UNCERTAIN_LANGUAGE = auto()
    HINT_SHORTENED = auto()
    OPTION_IGNORED = auto()
    OUTPUT_LOOPED = auto()
    OUTPUT_CUT_OFF = auto()
    UNKNOWN_TOKENS = auto()
    TRUNCATED_MEDIA = auto()
    DAMAGED_MEDIA = auto()
    WRONG_LENGTH_HEADER = auto()
    TIMELINE_JUMP = auto()
    NON_FINITE_SAMPLES = auto()
    OPPOSITE_PHASE = auto()
    OTHER_TRACKS = auto()
    SOUND_NOT_HEARD = auto()
    PICTURE_NOT_SEEN = auto()
    ASKED_IN_WINDOWS = auto()
    FEWER_SPEAKERS = auto()
    UNCERTAIN_SPEAKERS = auto()
    UNREAD_MEDIA = auto()
    FORMAT_ASSUMED = auto()
    CHANNELS_NOT_SEPARATE = auto()
    UNCERTAIN_WORDS = auto()
    OTHER_LANGUAGE = auto()
    QUESTION_FAILED = auto()
    NOT_EMBEDDED = auto()
    ONLY_IN_SCRIPT = auto()
    ONLY_IN_SOUND = auto()
    VOICE_NOT_COMPARED = auto()
    OUTDATED_ANSWER = auto()


def is_absent(value: object) -> bool:
    """Serves as `exclude_if` for a field that is left out of the JSON when it is None."""
    return value is None


class _KeepsUnknownFields(BaseModel):
    """Keeps undeclared fields, such as those that an output file adds to say where it came from."""

    model_config = ConfigDict(extra="allow")


class Notice(_KeepsUnknownFields):
    """Represents a message with a code: one of a result's warnings, or a job's error."""

    code: str
    message: str
    start: float | None = Field(
        None, exclude_if=is_absent, description="Only in a warning about a span of a recording."
    )
    end: float | None = Field(None, exclude_if=is_absent)


class SegmentDetails(BaseModel):
    """Holds a segment's tokens and probabilities."""

    tokens: list[int]
    avg_logprob: float
    temperature: float
    no_speech_prob: float = Field(description="From voice detection, not from the model.")


class Word(_KeepsUnknownFields):
    """Holds one word, with its punctuation, and its times in seconds."""

    word: str
    start: float
    end: float
    probability: float = Field(description="How sure the model was of the word, from 0 to 1.")
    speaker: str | None = Field(None, exclude_if=is_absent)


class Turn(_KeepsUnknownFields):
    """Says that one person spoke from one time to another. Turns may overlap."""

    start: float
    end: float
    speaker: str


class Speaker(_KeepsUnknownFields):
    """Says how long one person spoke in all, and how. Earlier releases gave only the seconds."""

    name: str
    seconds: float
    words_per_minute: float | None = Field(None, exclude_if=is_absent)
    longest_turn: float | None = Field(None, exclude_if=is_absent, description="In seconds.")
    interruptions: int | None = Field(None, exclude_if=is_absent, description="Those they made.")


class Segment(_KeepsUnknownFields):
    """Holds a span of the transcript, with its times in seconds."""

    start: float
    end: float
    text: str
    input: int = Field(0, description="The index of the input that it comes from.")
    channel: int | None = Field(None, exclude_if=is_absent, description="Only when split.")
    language: str | None = Field(None, exclude_if=is_absent, description="Only when detected.")
    model: str | None = Field(
        None, exclude_if=is_absent, description="Only in a result that several models made."
    )
    speaker: str | None = Field(None, exclude_if=is_absent)
    words: list[Word] | None = Field(None, exclude_if=is_absent)
    starts_paragraph: bool | None = Field(None, exclude_if=is_absent, description="In a `script`.")
    unspoken: bool | None = Field(
        None, exclude_if=is_absent, description="It is in the `script`, but not in the sound."
    )
    details: SegmentDetails | None = Field(None, exclude_if=is_absent)

    @property
    def label(self) -> str | None:
        """Gives what the speaker is called in text: their name, or else their channel."""
        if self.speaker is None and self.channel is not None:
            return f"channel {self.channel}"
        return self.speaker


class Frame(BaseModel):
    """Says where a picture of one moment of a video is stored."""

    time: float
    uri: str


class Shot(_KeepsUnknownFields):
    """Holds one shot or slide of a video, or one page of a picture."""

    start: float
    end: float
    keyframe: str | None = Field(
        description="Its S3 address. GET /v1/jobs/{id}/shots/{index} gives the picture. It is null "
        "if that showed something which `redact` hides."
    )
    keyframe_time: float
    text: str | None = Field(None, exclude_if=is_absent, description="Only with `screen_text`.")
    # Extra frames from this shot, kept for questions that are asked of each part of the video (the
    # `per` option). They are dropped once those questions are answered.
    stills: SkipJsonSchema[list[Frame] | None] = Field(None, exclude_if=is_absent)


class InputSummary(BaseModel):
    """Says what one input turned out to hold."""

    kind: Annotated[Literal["audio", "video", "image"], MAY_GROW]
    start: float | None = Field(None, exclude_if=is_absent, description="Only if the job set it.")
    duration: float = Field(description="Seconds decoded.")
    track: int | None = Field(None, description="The audio track that was read, counted from 0.")

    @property
    def end(self) -> float:
        """Gives the time in the file at which decoding ended."""
        return round((self.start or 0) + self.duration, 3)


class Usage(BaseModel):
    """Says how much work the model did."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    engine_requests: int = 0
    audio_seconds: float = Field(0, description="Sound that was given to the model.")
    cached_tokens: int = Field(
        0, exclude_if=lambda count: not count, description="Prompt tokens that were not read anew."
    )

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: round(value + getattr(other, name), 3) for name, value in self})


class Redaction(_KeepsUnknownFields):
    """Says that a private detail of this kind was hidden between two times."""

    kind: str
    start: float
    end: float


class AnswerPart(_KeepsUnknownFields):
    """Holds the answer for one shot or interval of a video."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    start: float
    end: float
    text: str | None = Field(None, description="Null if a warning says that there is no answer.")
    parsed: Any = Field(
        None, validation_alias="json", serialization_alias="json", title="Json",
        description="The answer, when a schema was given.",
    )  # fmt: skip


class QuestionAnswer(_KeepsUnknownFields):
    """Holds the answer to one of a job's `questions`, or the error if that question failed."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    text: str | None = None
    parsed: Any = Field(
        None, validation_alias="json", serialization_alias="json", title="Json",
        description="The answer, when a schema was given.",
    )  # fmt: skip
    parts: list[AnswerPart] | None = Field(None, exclude_if=is_absent, description="With `per`.")
    model: str
    error: Notice | None = Field(None, exclude_if=is_absent)
    warnings: list[Notice] = []
    usage: Usage = Usage()


class ToolCall(BaseModel):
    """Holds the model's request that its user call a function."""

    id: str = Field(max_length=200)
    name: str = Field(max_length=200)
    arguments: str = Field(description="As JSON text.")


class TokenLogprob(BaseModel):
    """Says how likely the model found a token."""

    token: str
    logprob: float
    bytes: list[int] = Field(description="In UTF-8. A token may hold only a part of a character.")


class ChosenToken(TokenLogprob):
    """Holds one of an answer's tokens, and the likeliest ones at its place."""

    top_logprobs: list[TokenLogprob] = []


class Choice(_KeepsUnknownFields):
    """Holds one of the answers to an `ask` job."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    text: str
    parsed: Any = Field(
        None, validation_alias="json", serialization_alias="json", title="Json",
        description="The answer, when a schema was given.",
    )  # fmt: skip
    finish_reason: Annotated[Literal["stop", "length", "tool_calls"], MAY_GROW] = "stop"
    logprobs: list[ChosenToken] | None = Field(None, exclude_if=is_absent)
    tool_calls: list[ToolCall] | None = Field(None, exclude_if=is_absent)


class Result(_KeepsUnknownFields):
    """Holds the transcript or answer of a job that succeeded."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    text: str
    language: str | None = None
    confidence: float | None = Field(
        None, exclude_if=is_absent, description="The geometric mean of its tokens' probabilities."
    )
    duration: float = Field(description="Seconds decoded, summed over the inputs.")
    inputs: list[InputSummary]
    segments: list[Segment] = []
    turns: list[Turn] | None = Field(None, exclude_if=is_absent)
    speakers: list[Speaker] | None = Field(None, exclude_if=is_absent)
    shots: list[Shot] | None = Field(None, exclude_if=is_absent)
    redactions: list[Redaction] | None = Field(None, exclude_if=is_absent)
    answers: dict[str, QuestionAnswer] | None = Field(None, exclude_if=is_absent)
    choices: list[Choice] | None = Field(
        None,
        exclude_if=is_absent,
        description="Only with `n`, `logprobs` or a call of a tool. `text` is the first one's.",
    )
    # The field is `json` on the wire, but that name is taken by a method of BaseModel.
    parsed: Any = Field(
        None, validation_alias="json", serialization_alias="json", title="Json",
        description="The answer, when a schema was given.",
    )  # fmt: skip
    warnings: list[Notice] = []
    usage: Usage = Usage()
    timings: dict[str, float] = Field({}, description="Seconds in each stage. Stages overlap.")
    model: str = ""
    revision: str | None = None
    version: int = Field(1, description="1 is the model's own, and each correction makes the next.")
    artifacts: dict[str, str] = {}
