"""Bulk work: many objects, each of which becomes a job."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from omnispool.schemas.requests import (
    MAX_TIME_SECONDS,
    MAX_URI_LENGTH,
    ClipOptions,
    JobOptions,
    SubtitleOptions,
)
from omnispool.schemas.results import Notice, QuestionAnswer, Speaker, is_absent

SUMMARY_NAME, ANSWERS_NAME = "_summary", "_answers"
# This output format collects all of an ingestion's results in tables. Every other format writes a
# separate file for each item.
TABLE_FORMAT = "parquet"
MAX_SAMPLE = 100_000

IngestionStatus = Literal["running", "paused", "completed", "failed", "cancelled"]
ExportFormat = Literal["jsonl", "csv", "parquet"]
ExportRows = Literal["objects", "segments", "shots"]

PathInFolder = Annotated[
    str | None, Field(exclude_if=is_absent, description="Of a file in an uploaded folder.")
]
Patterns = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=1024)]],
    Field(max_length=200),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


_ColumnName = Annotated[str | None, Field(min_length=1, max_length=1024, exclude_if=is_absent)]
Shard = Annotated[
    str | None, Field(exclude_if=is_absent, description="Its file, if `manifest` is a prefix.")
]


class Columns(BaseModel):
    """Says which of a manifest's columns is which."""

    model_config = ConfigDict(extra="forbid")

    media: _ColumnName = Field(None, description="Default: found in the usual layouts.")
    reference: _ColumnName = Field(None, description="The right text. Default: `reference`.")
    id: _ColumnName = Field(None, description="What each row's outputs are named by.")


class IngestionRequest(BaseModel):
    """Asks for a job for each object under a prefix or in a manifest."""

    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(None, max_length=255, description="Its title on the dashboard.")
    source: str | None = Field(None, description="An s3:// prefix.")
    manifest: str | None = Field(
        None, description="The s3:// URI of a list of files, or of a data set or its prefix."
    )
    columns: Columns | None = None
    templates: bool = Field(False, description="Put each row's value for `{{column}}` in prompts.")
    sample: int | None = Field(
        None, ge=1, le=MAX_SAMPLE, description="Take only so many objects, the same each time."
    )
    include: Patterns = Field([], description="Such as `*.wav`. Default: all media extensions.")
    exclude: Patterns = []
    job: JobOptions = Field(JobOptions(priority="low"), description="The fields of every job.")
    output: str | None = Field(None, description="An s3:// prefix to write the results under.")
    overwrite: bool = Field(
        False, description="Replace outputs that omnispool did not write, or that have changed."
    )
    formats: list[str] = Field(
        ["json"], max_length=32, description="`parquet`, and any of a job's result."
    )
    subtitles: SubtitleOptions = Field(SubtitleOptions(), description="For `srt` and `vtt`.")
    clips: ClipOptions | None = Field(None, description="Cut the recordings into a data set.")
    watch: bool = Field(False, description="Keep picking up new and changed objects.")
    listing_interval: float | None = Field(
        None,
        ge=0,
        le=MAX_TIME_SECONDS,
        description="Seconds between a watch's listings. With 0 it never lists, and needs events.",
    )
    dry_run: bool = Field(False, description="Only count what would be done.")
    webhook_url: str | None = Field(None, max_length=MAX_URI_LENGTH, description="Told at the end.")


class Counts(BaseModel):
    """Says how many of an ingestion's objects are in each state."""

    queued: int
    running: int
    succeeded: int
    failed: int
    cancelled: int
    skipped: int


class Chosen(BaseModel):
    """Counts the objects that were not skipped. A manifest's bytes are added as its jobs run."""

    objects: int
    bytes: int


class Skip(BaseModel):
    """Explains why some of an ingestion's objects were skipped."""

    reason: str = Field(description="The key of `skipped_because` that they are counted under.")
    count: int
    message: str
    example: str | None = Field(None, description="The name of one of them.")


class Estimate(BaseModel):
    """Extrapolates from the objects that are done to those that have been listed."""

    hours: float = Field(description="Of media, including what a `sample` left out.")
    seconds_left: float | None = Field(description="At the present rate, once that is known.")
    seconds_for_the_rest: float | None = Field(
        None, exclude_if=is_absent, description="What a `sample` left out would take so long."
    )


class Scores(BaseModel):
    """Compares the rows that succeeded with their references."""

    wer: float = Field(description="Word errors, as a fraction of the references' words.")
    cer: float = Field(description="The same for characters.")
    rows: int


class Ingestion(BaseModel):
    """Holds an ingestion's request, status and counts."""

    id: str
    owner: str
    status: IngestionStatus
    name: str | None = Field(None, exclude_if=is_absent)
    source: str | None = None
    manifest: str | None = None
    columns: Columns | None = Field(None, exclude_if=is_absent)
    templates: bool = Field(False, exclude_if=lambda is_on: not is_on)
    sample: int | None = Field(None, exclude_if=is_absent)
    include: list[str] = []
    exclude: list[str] = []
    job: dict[str, Any]
    output: str | None = None
    overwrite: bool = False
    formats: list[str]
    subtitles: dict[str, Any] = {}
    clips: ClipOptions | None = Field(None, exclude_if=is_absent)
    watch: bool = False
    listing_interval: float | None = None
    dry_run: bool = False
    webhook_url: str | None = None
    listing: bool = Field(description="Whether more objects may still be found.")
    counts: Counts
    skipped_because: dict[str, int]
    skips: list[Skip] = Field(
        [], exclude_if=lambda skips: not skips, description="Why objects were skipped, in words."
    )
    warnings: dict[str, int] = Field(
        {},
        exclude_if=lambda counts: not counts,
        description="For each code of a warning, how many of the succeeded objects have it.",
    )
    chosen: Chosen
    estimate: Estimate | None = Field(None, exclude_if=is_absent)
    scores: Scores | None = Field(None, exclude_if=is_absent, description="Once it has ended.")
    files: list[str] = Field(
        [],
        exclude_if=lambda uris: not uris,
        description="The URIs of its Parquet tables and its clips, once it has completed.",
    )
    summary: str | None = Field(description="The URI of the summary file.")
    answers: str | None = Field(
        None, exclude_if=is_absent, description="The URI of the table of answers, as CSV."
    )
    error: Notice | None
    setback: Notice | None = Field(
        None, exclude_if=is_absent, description="What holds it up now. It is tried again by itself."
    )
    paused_because: Notice | None = Field(
        None, exclude_if=is_absent, description="Why a watch has paused by itself."
    )
    created_at: datetime
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        """Says whether the ingestion has completed, failed or been cancelled."""
        return self.finished_at is not None

    @property
    def reference_column(self) -> str | None:
        return self.columns.reference if self.columns else None

    @property
    def took_nothing(self) -> bool:
        """Says whether it has completed without one file to do, or one that was done already."""
        has_files = self.chosen.objects or self.skipped_because.get("done_already")
        return self.status == "completed" and not has_files


class IngestionPage(BaseModel):
    """Holds one page of ingestions, newest first."""

    data: list[Ingestion]
    has_more: bool
    last_id: str | None


class ObjectOutcome(BaseModel):
    """Represents one row of an ingestion's results."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    uri: str
    status: str
    text: str | None = None
    error: Notice | None = None
    language: str | None = None
    duration: float | None = None
    confidence: float | None = Field(None, exclude_if=is_absent)
    wer: float | None = Field(None, exclude_if=is_absent, description="If it has a reference.")
    cer: float | None = Field(None, exclude_if=is_absent)
    parsed: Any = Field(None, validation_alias="json", serialization_alias="json")
    warnings: list[Notice] = []
    metadata: dict[str, Any] = {}
    job_id: str | None = None
    reused: bool = Field(False, description="An earlier ingestion had done it already.")
    repeated: bool = Field(
        False,
        exclude_if=lambda is_repeated: not is_repeated,
        description="An earlier row is the same, and this is its outcome.",
    )
    shard: Shard = None
    line: int | None = Field(None, description="In the manifest.")
    name: str = Field(description="Its outputs are `<output><name>.<format>`.")
    path: PathInFolder = None
    speakers: list[Speaker] | None = Field(None, exclude_if=is_absent)
    answers: dict[str, QuestionAnswer] | None = Field(None, exclude_if=is_absent)


class SegmentOutcome(BaseModel):
    """Represents one segment in an ingestion's results.

    An object without segments has one row, with no times or text.
    """

    uri: str
    status: str
    start: float | None = None
    end: float | None = None
    speaker: str | None = None
    channel: int | None = None
    text: str | None = None
    error: Notice | None = None
    metadata: dict[str, Any] = {}
    job_id: str | None = None
    shard: Shard = None
    line: int | None = Field(None, description="In the manifest.")
    path: PathInFolder = None


class ShotOutcome(BaseModel):
    """Represents one shot in an ingestion's results.

    An object without shots has one row, with no times or text.
    """

    uri: str
    status: str
    shot: int | None = Field(None, description="Its index in the job's `shots`.")
    start: float | None = None
    end: float | None = None
    keyframe: str | None = None
    text: str | None = Field(None, description="On screen.")
    said: str | None = None
    answers: dict[str, Any] = Field({}, description='To the questions with `per: "shot"`.')
    error: Notice | None = None
    metadata: dict[str, Any] = {}
    job_id: str | None = None
    shard: Shard = None
    line: int | None = Field(None, description="In the manifest.")
    path: PathInFolder = None


class EventReceipt(BaseModel):
    """Says how many of the posted S3 events a watching ingestion has accepted."""

    accepted: int = Field(description="New objects under its source, which it will look at.")
    ignored: int = Field(description="Other events, and objects elsewhere.")


class FolderFile(BaseModel):
    """Describes one file of an uploaded folder."""

    path: str
    size: int
    stored_at: datetime


class Folder(BaseModel):
    """Describes one of an owner's uploaded folders."""

    name: str
    uri: str = Field(description="The `source` to ingest it by.")


class FolderPage(BaseModel):
    """Holds one page of folders, by name."""

    data: list[Folder]
    has_more: bool
    last_id: str | None
