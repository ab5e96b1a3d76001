"""What a client asks for."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Task = Literal["transcribe", "translate", "ask"]
Priority = Literal["high", "normal", "low"]

MAX_INPUTS = 32
MAX_URI_LENGTH = 8192

StopStrings = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=200)]],
    Field(max_length=16),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid")

    uri: str = Field(
        max_length=MAX_URI_LENGTH,
        description="`s3://bucket/key` with the key as it is, not URL-encoded; or an http(s) URL.",
    )


class JobOptions(BaseModel):
    """Everything about a job but its inputs."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    task: Task | None = Field(None, description="Default: `ask` with a prompt, else `transcribe`.")
    model: str | None = Field(None, description="Default: the deployment's model for the task.")
    language: str | None = Field(None, description="The spoken language. Default: detected.")
    hint: str | None = Field(None, max_length=10_000, description="Names and terms to expect.")
    audio_track: int | None = Field(None, ge=0, le=999, description="Counted from 0.")
    channels: Literal["mix", "split"] = Field(
        "mix", description="`split` transcribes each channel by itself."
    )
    voice_detection: bool = Field(
        True, description="Turn off to transcribe all sound, such as singing over loud music."
    )
    segment_details: bool = Field(False, description="Add tokens and probabilities to segments.")
    prompt: str | None = Field(None, max_length=200_000, description="The question, for `ask`.")
    system: str | None = Field(None, max_length=200_000, description="The system prompt.")
    json_schema: dict[str, Any] | None = Field(None, description="The shape of the answer.")
    max_tokens: int | None = Field(None, ge=1, le=131_072)
    temperature: float | None = Field(None, ge=0, le=2, description="Default: 0, which is greedy.")
    seed: int | None = Field(None, ge=0, le=2**53)
    stop: StopStrings | None = Field(None, description="Strings that end an answer.")
    priority: Priority = "normal"
    timeout: float | None = Field(
        None, gt=0, le=30 * 86_400, description="Seconds that a try may run."
    )
    metadata: dict[str, Any] = Field({}, description="Yours: returned, and usable as a filter.")
    webhook_url: str | None = Field(None, max_length=MAX_URI_LENGTH)


class JobRequest(JobOptions):
    inputs: list[Input] = Field(min_length=1, max_length=MAX_INPUTS)


class StoredInput(BaseModel):
    uri: str
    filename: str | None = Field(None, description="The name that an upload came with.")

    @property
    def label(self) -> str:
        return self.filename or self.uri


class JobSpec(JobOptions):
    """An accepted request, with its defaults decided."""

    # Workers and clients must be able to read what a later release wrote.
    model_config = ConfigDict(extra="ignore")

    task: Task
    model: str
    inputs: list[StoredInput]
