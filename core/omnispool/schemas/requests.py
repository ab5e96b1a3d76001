"""The request for a job, and the accepted form in which it is stored."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from omnispool.schemas.replies import MAY_GROW
from omnispool.schemas.results import Result, ToolCall, is_absent
from omnispool.text import path_in_folder

Task = Literal["transcribe", "translate", "ask", "embed"]
Priority = Literal["high", "normal", "low"]
Preset = Literal["summary", "chapters"]
RedactionKind = Literal["number", "email", "name", "place", "date"]

JOB_SCHEME = "job://"

MAX_INPUTS = 32
MAX_URI_LENGTH = 8192
MAX_SPEAKERS = 100
MAX_QUESTIONS = 50
MAX_MESSAGES = 2000
MAX_REPLACEMENTS = 5000
MAX_TOOLS = 128
MAX_CHOICES = 16
MAX_BEAMS = 10
MAX_TOP_LOGPROBS = 20
MAX_SCRIPT_CHARACTERS = 2_000_000
MAX_TIME_SECONDS = 365 * 86_400

StopStrings = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=200)]],
    Field(max_length=16),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
LineWidth = Annotated[int, Field(ge=10, le=500, description="Columns. CJK characters take two.")]
LineCount = Annotated[int, Field(ge=1, le=10, description="Lines on screen at once.")]
SpeakerNames = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=100)]], Field(max_length=MAX_SPEAKERS)
]
RedactionKinds = Annotated[
    list[Annotated[RedactionKind, MAY_GROW]],
    Field(max_length=16),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
PartSeconds = Annotated[float, Field(ge=1, le=86_400)]
_Phrase = Annotated[str, Field(max_length=200)]
Replacements = Annotated[dict[_Phrase, _Phrase], Field(max_length=MAX_REPLACEMENTS)]


class Input(BaseModel):
    """Names one file for a job to read."""

    model_config = ConfigDict(extra="forbid")

    uri: str = Field(
        max_length=MAX_URI_LENGTH,
        description="`s3://bucket/key` with the key as it is, not URL-encoded; an http(s) URL; "
        "or `job://ID`, to ask about that job's transcript.",
    )


class Question(BaseModel):
    """Holds one question about a job's transcript, or with `per` about each part of its video."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^\w[\w -]{0,99}$", description="Its key in `result.answers`.")
    prompt: str | None = Field(None, max_length=200_000)
    preset: Annotated[Preset, MAY_GROW] | None = Field(None, description="In place of a prompt.")
    system: str | None = Field(None, max_length=200_000, description="The system prompt.")
    json_schema: dict[str, Any] | None = Field(None, description="The shape of the answer.")
    per: Annotated[Literal["shot"], MAY_GROW] | PartSeconds | None = Field(
        None,
        exclude_if=is_absent,
        description="Answer for each shot, or each so many seconds, from its frames and words.",
    )
    model: str | None = Field(
        None, description="Default: the first deployed text model, or with `per` one that sees."
    )
    max_tokens: int | None = Field(None, ge=1, le=131_072, description="For the answer.")


class MessagePart(BaseModel):
    """Holds either text, or the index of the job's input that belongs at this place."""

    model_config = ConfigDict(extra="forbid")

    text: str | None = Field(None, max_length=200_000)
    input: int | None = Field(None, ge=0, lt=MAX_INPUTS, description="Counted from 0.")


class Message(BaseModel):
    """Holds one turn of a conversation."""

    model_config = ConfigDict(extra="forbid")

    role: Annotated[Literal["user", "assistant", "tool"], MAY_GROW]
    content: Annotated[
        list[MessagePart],
        BeforeValidator(
            lambda value: [{"text": value}] if isinstance(value, str) else value,
            json_schema_input_type=list[MessagePart] | str,
        ),
    ]
    tool_calls: list[ToolCall] | None = Field(
        None, max_length=MAX_TOOLS, exclude_if=is_absent, description="Those an assistant made."
    )
    tool_call_id: str | None = Field(
        None, max_length=200, exclude_if=is_absent, description="The call that a tool answers."
    )

    @property
    def text(self) -> str:
        """Returns the message's text parts, joined by newlines."""
        return "\n".join(part.text for part in self.content if part.text is not None)


class Tool(BaseModel):
    """Describes a function that the model may ask its user to call."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(min_length=1, max_length=200)
    description: str | None = Field(None, max_length=200_000)
    parameters: dict[str, Any] | None = Field(None, description="The arguments' JSON Schema.")


@dataclass(frozen=True)
class OptionRules:
    """An annotation for a field of `JobOptions` that needs special treatment.

    `only_for` lists the tasks that take the option, and is empty if all do. An option that
    `reaches_prompt` must not hold the model's control tokens. If an option that `changes_result`
    differs from an earlier ingestion's, the object is run again.
    """

    only_for: tuple[Task, ...] = ()
    reaches_prompt: bool = False
    changes_result: bool = True


_IN_PROMPT = OptionRules(reaches_prompt=True)
_IN_QUESTION = OptionRules(only_for=("ask",), reaches_prompt=True)
_FOR_ANSWERS = OptionRules(only_for=("ask",))
_AS_SPOKEN = OptionRules(only_for=("transcribe",))
_FOR_TRANSCRIPTS = OptionRules(only_for=("transcribe", "translate"))
_SAME_RESULT = OptionRules(changes_result=False)


class JobOptions(BaseModel):
    """Holds everything about a job but its inputs.

    This is the only declaration of each option. Forms, manifests, the command line, the Python
    client and the OpenAPI document derive theirs from it.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    task: Annotated[Task, MAY_GROW] | None = Field(
        None, description="Default: `ask` with a prompt, else `transcribe`."
    )
    model: str | None = Field(None, description="Default: the deployment's model for the task.")
    language: str | None = Field(None, description="The spoken language. Default: detected.")
    languages: Annotated[list[str] | None, _FOR_TRANSCRIPTS] = Field(
        None, max_length=100, description="Detect the language among these only."
    )
    hint: Annotated[str | None, _IN_PROMPT] = Field(
        None, max_length=10_000, description="Names and terms to expect."
    )
    replacements: Annotated[Replacements | None, _FOR_TRANSCRIPTS] = Field(
        None, description="Words to replace in the transcript, each with what to put in its place."
    )
    start: float | None = Field(
        None,
        ge=0,
        le=MAX_TIME_SECONDS,
        description="Read from this second on. Times stay the file's.",
    )
    end: float | None = Field(
        None, gt=0, le=MAX_TIME_SECONDS, description="Read up to this second."
    )
    audio_track: int | None = Field(None, ge=0, le=999, description="Counted from 0.")
    channels: Annotated[Literal["mix", "split"], MAY_GROW] = Field(
        "mix", description="`split` transcribes each channel by itself."
    )
    voice_detection: bool = Field(
        True, description="Turn off to transcribe all sound, such as singing over loud music."
    )
    segment_details: bool = Field(False, description="Add tokens and probabilities to segments.")
    words: Annotated[bool | None, _AS_SPOKEN] = Field(
        None, description="Give each word's times. Default: only with `speakers`."
    )
    speakers: Annotated[bool, _AS_SPOKEN] = Field(False, description="Tell who said what.")
    min_speakers: int | None = Field(
        None, ge=1, le=MAX_SPEAKERS, description="At least this many people speak."
    )
    max_speakers: int | None = Field(
        None, ge=1, le=MAX_SPEAKERS, description="At most this many people speak."
    )
    speaker_names: SpeakerNames | None = Field(
        None, description="By channel when split, and otherwise by first appearance."
    )
    identify: Annotated[bool | SpeakerNames, _AS_SPOKEN] = Field(
        False, description="Name the speakers who are among your known voices, or among these."
    )
    script: Annotated[str | None, _AS_SPOKEN] = Field(
        None, max_length=MAX_SCRIPT_CHARACTERS, description="Your own text, to be given its times."
    )
    redact: Annotated[RedactionKinds | None, _FOR_TRANSCRIPTS] = Field(
        None, description="What to hide in the transcript."
    )
    redact_audio: Annotated[bool, _AS_SPOKEN] = Field(
        False, description="Also make a copy of the sound with what was hidden silenced."
    )
    keep_upload: Annotated[bool, _SAME_RESULT] = Field(
        False, description="With `redact`: keep the unredacted upload once the job has succeeded."
    )
    shots: bool = Field(False, description="Find a video's shots and slides, each with a keyframe.")
    screen_text: bool = Field(False, description="Read the text on each shot's keyframe.")
    embed: Annotated[bool, _FOR_TRANSCRIPTS] = Field(
        False, description="Index it for searches by meaning and by picture."
    )
    questions: Annotated[list[Question] | None, _FOR_TRANSCRIPTS] = Field(
        None, max_length=MAX_QUESTIONS, description="About the transcript, or each part of a video."
    )

    prompt: Annotated[str | None, _IN_QUESTION] = Field(
        None, max_length=200_000, description="The question, for `ask`."
    )
    messages: Annotated[list[Message] | None, _IN_QUESTION] = Field(
        None, max_length=MAX_MESSAGES, description="A conversation, in place of `prompt`."
    )
    system: Annotated[str | None, _IN_QUESTION] = Field(
        None, max_length=200_000, description="The system prompt."
    )
    json_schema: Annotated[dict[str, Any] | None, _IN_QUESTION] = Field(
        None, description="The shape of the answer."
    )
    max_tokens: int | None = Field(
        None, ge=1, le=131_072, description="The most tokens for each answer or window."
    )
    temperature: float | None = Field(None, ge=0, le=2, description="Default: 0, which is greedy.")
    top_p: Annotated[float | None, _FOR_ANSWERS] = Field(
        None, gt=0, le=1, description="Sample among the likeliest tokens, up to this probability."
    )
    frequency_penalty: Annotated[float | None, _FOR_ANSWERS] = Field(
        None, ge=-2, le=2, description="Against a token, for each time that the answer has it."
    )
    presence_penalty: Annotated[float | None, _FOR_ANSWERS] = Field(
        None, ge=-2, le=2, description="Against a token, once the answer has it."
    )
    seed: int | None = Field(None, ge=0, le=2**53, description="Makes sampling repeatable.")
    stop: Annotated[StopStrings | None, _FOR_ANSWERS] = Field(
        None, description="Strings that end an answer."
    )
    n: Annotated[int | None, _FOR_ANSWERS] = Field(
        None, ge=1, le=MAX_CHOICES, description="How many answers to give, in `result.choices`."
    )
    beams: Annotated[int | None, _FOR_ANSWERS] = Field(
        None, ge=1, le=MAX_BEAMS, description="Find the answer by a beam search of this width."
    )
    logprobs: Annotated[bool, _FOR_ANSWERS] = Field(
        False, description="Give the log-probability of each of the answer's tokens."
    )
    top_logprobs: Annotated[int | None, _FOR_ANSWERS] = Field(
        None, ge=0, le=MAX_TOP_LOGPROBS, description="Also give so many likeliest tokens for each."
    )
    tools: Annotated[list[Tool] | None, _FOR_ANSWERS] = Field(
        None, max_length=MAX_TOOLS, description="Functions that the model may call."
    )
    tool_choice: Annotated[str | None, _FOR_ANSWERS] = Field(
        None, max_length=200, description="`auto` (default), `none`, `required` or a tool's name."
    )

    priority: Annotated[Priority, MAY_GROW, _SAME_RESULT] = Field(
        "normal", description="Default: `normal`, and `low` in an ingestion."
    )
    timeout: Annotated[float | None, _SAME_RESULT] = Field(
        None, gt=0, le=30 * 86_400, description="Seconds that an attempt may run."
    )
    metadata: dict[str, Any] = Field({}, description="Yours: returned, and usable as a filter.")
    webhook_url: Annotated[str | None, _SAME_RESULT] = Field(
        None, max_length=MAX_URI_LENGTH, description="Told when the work has ended."
    )

    @property
    def question(self) -> str | None:
        """Gives the text of the last message, or else the prompt."""
        return self.messages[-1].text if self.messages else self.prompt

    @property
    def gives_words(self) -> bool:
        """Says whether the result has word times, which several other options imply."""
        return bool(self.words or self.speakers or self.redact_audio or self.script)

    @property
    def has_shots(self) -> bool:
        """Says whether the result has `shots`, which several other options imply."""
        has_parts = any(each.per for each in self.questions or [])
        return self.shots or self.screen_text or self.embed or has_parts

    @property
    def has_speakers(self) -> bool:
        """Says whether the result tells who spoke, by voice or by channel."""
        return bool(self.speakers or self.identify) or self.channels == "split"

    @property
    def tells_voices_apart(self) -> bool:
        """Says whether speakers are found by their voices, and not by their channels."""
        return self.speakers and self.channels != "split"


class JobRequest(JobOptions):
    """Asks for a job over files that are named by URI."""

    inputs: list[Input] = Field(min_length=1, max_length=MAX_INPUTS)


class ClipOptions(BaseModel):
    """Says how an ingestion cuts its recordings into utterances."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    min_seconds: float = Field(1, ge=0, le=600, description="A shorter clip is left out.")
    max_seconds: float = Field(30, ge=1, le=600)
    format: Annotated[Literal["flac", "wav"], MAY_GROW] = "flac"


class ByteRange(BaseModel):
    """Says where in one version of an S3 object some media lies."""

    uri: str
    etag: str
    offset: int
    length: int


class StoredInput(BaseModel):
    """Names one file of an accepted job. An upload has an address in the service's bucket."""

    uri: str
    filename: str | None = Field(None, description="The name that an upload came with.")
    place: ByteRange | None = Field(
        None, exclude_if=is_absent, description="Of media inside a data set, which `uri` names."
    )

    @property
    def label(self) -> str:
        """Gives the name by which the user knows the file."""
        return self.filename or path_in_folder(self.uri) or self.uri


class Enrolment(BaseModel):
    """Says whose voice a job is to take from its input."""

    # The (start, end) times at which the person speaks. If None, the input's main voice is taken.
    spans: list[tuple[float, float]] | None = None
    channel: int | None = None


class JobSpec(JobOptions):
    """Holds an accepted request, with its defaults decided."""

    # Ignore unknown fields: a spec is loaded from storage, so they cannot be a user's typos.
    model_config = ConfigDict(extra="ignore")

    task: Annotated[Task, MAY_GROW]
    model: str
    model_was_named: bool | None = Field(
        None, description="If false, other models may take speech in a language that `model` lacks."
    )
    base_models: dict[str, str] = Field(
        {}, exclude_if=lambda bases: not bases, description="That of each adapter which it uses."
    )
    embedding_models: list[str] = Field(
        [], exclude_if=lambda names: not names, description="Those that index it, with `embed`."
    )
    token_stream: Annotated[Literal["restartable", "once"], MAY_GROW] | None = Field(
        None,
        exclude_if=is_absent,
        description="Only if the answer is streamed as it is made. With `once`, an answer that "
        "loops is not made again.",
    )
    clips: ClipOptions | None = Field(None, exclude_if=is_absent, description="Its ingestion's.")
    # The next two fields are set only in internal jobs ("errands"), which the API waits for and
    # then erases. `enrolment` asks to enrol a voice, and `to_redact` to redact a corrected result.
    enrolment: SkipJsonSchema[Enrolment | None] = Field(None, exclude_if=is_absent)
    to_redact: SkipJsonSchema[Result | None] = Field(None, exclude_if=is_absent)
    inputs: list[StoredInput]

    @property
    def hosted_model(self) -> str:
        """Gives the model whose workers run the job."""
        return self.base_models.get(self.model, self.model)

    @property
    def later_models(self) -> list[str]:
        """Gives the model of each step that follows the transcript: questions, then embeddings."""
        return [*(str(each.model) for each in self.questions or []), *self.embedding_models]

    @property
    def label(self) -> str:
        """Returns the name of the job's first input, or "Chat" for a job without inputs."""
        return self.inputs[0].label if self.inputs else "Chat"

    @property
    def asked_job_id(self) -> str | None:
        """Gives the job whose transcript this one asks about, if its input is a `job://`."""
        uri = self.inputs[0].uri if self.inputs else ""
        return uri.removeprefix(JOB_SCHEME) if uri.startswith(JOB_SCHEME) else None


class SubtitleOptions(BaseModel):
    """Says how `srt` and `vtt` are laid out."""

    model_config = ConfigDict(extra="forbid")

    max_line_width: LineWidth = 42
    max_lines: LineCount = 2
    labels: bool = Field(True, description="Name the speaker or the channel.")
