"""Jobs and models as the API shows them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from omnispool.schemas.replies import MAY_GROW
from omnispool.schemas.requests import JobSpec, Task
from omnispool.schemas.results import ChosenToken, Notice, Result, is_absent

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED: tuple[Status, ...] = ("queued", "running")


class JobSummary(JobSpec):
    """Holds a job without its result."""

    id: str
    owner: str
    ingestion: str | None = None
    status: Status
    progress: float = Field(description="From 0 to 1.")
    run: int = Field(description="Counted from 1; a retry starts the next.")
    attempts: int = Field(description="How many tries of this run have counted as an attempt.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    error: Notice | None
    duration: float | None = Field(None, description="Seconds of media, once it has succeeded.")
    result_version: int = Field(1, description="It rises with each correction.")

    @property
    def ended(self) -> bool:
        """Says whether the job has succeeded, failed or been cancelled."""
        return self.status not in UNFINISHED


class Job(JobSummary):
    """Holds a job, with its result if it has succeeded."""

    result: Result | None = None


class JobProgress(BaseModel):
    """Holds the data of a stream's `progress` event."""

    status: Status
    progress: float = Field(description="From 0 to 1.")


class AnswerDelta(BaseModel):
    """Holds the data of a stream's `delta` event, which is the next piece of an answer."""

    choice: int = 0
    first: bool = Field(description="An answer begins here, so drop any earlier text of `choice`.")
    text: str
    logprobs: list[ChosenToken] | None = Field(None, exclude_if=is_absent)


class JobPage(BaseModel):
    """Holds one page of jobs, newest first."""

    data: list[JobSummary]
    has_more: bool
    last_id: str | None


class Event(BaseModel):
    """Represents one entry in a job's history."""

    type: str = Field(examples=["queued", "started", "requeued", "succeeded"])
    step: int | None = Field(
        None, exclude_if=is_absent, description="Counted from 1, in an event of a step."
    )
    at: datetime
    run: int
    attempt: int
    worker: str | None
    error: Notice | None


class EventList(BaseModel):
    """Holds one page of a job's history, oldest first."""

    data: list[Event]
    has_more: bool
    last_id: str | None


class ModelLimits(BaseModel):
    """Says how much one job may give a model."""

    max_inputs: int
    max_media_seconds: float
    max_upload_bytes: int
    context_tokens: int | None


class ModelInfo(BaseModel):
    """Describes one model of the catalogue."""

    id: str
    object: Literal["model"] = "model"
    created: int = Field(0, description="When this API started, in Unix seconds.")
    owned_by: str = Field("omnispool", description="Who publishes its weights on the hub.")
    family: str
    tasks: list[Annotated[Task, MAY_GROW]]
    default_for: list[Annotated[Task, MAY_GROW]]
    modalities: list[str]
    limits: ModelLimits
    workers: int = Field(description="How many workers are ready for it.")
    deployed: bool = Field(True, description="False if a job for it would find no worker.")
    base_model: str | None = Field(None, description="The model that an adapter changes.")
    calls_tools: bool = False


class ModelList(BaseModel):
    """Holds the deployed models, or all of the catalogue."""

    object: Literal["list"] = "list"
    data: list[ModelInfo]
