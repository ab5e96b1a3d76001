"""The accepted form of a job's request, in which it is stored."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from omnispool.schemas.replies import MAY_GROW
from omnispool.schemas.requests import JOB_SCHEME, ClipOptions, JobOptions, Task
from omnispool.schemas.results import Result, is_absent
from omnispool.text import path_in_folder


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

    spans: list[tuple[float, float]] | None = None  # in which they speak. None for the main voice.
    channel: int | None = None


class JobSpec(JobOptions):
    """Holds an accepted request, with its defaults decided."""

    # A spec is read from stored data and not from a request, so an unknown field is no mistake.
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
    # The API gives a worker these two errands as jobs of their own, and erases those at once.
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
