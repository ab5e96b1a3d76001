"""Files and batches, in the shape of the `openai` package's types. Times are Unix seconds."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_FILE_BYTES = 200 * 1024 * 1024
MAX_REQUESTS = 50_000
MAX_FILE_SECONDS = 30 * 86_400

Endpoint = Literal["/v1/audio/transcriptions", "/v1/audio/translations", "/v1/chat/completions"]
BatchStatus = Literal[
    "validating", "failed", "in_progress", "finalizing", "completed", "expired", "cancelling",
    "cancelled",
]  # fmt: skip
Labels = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
    Field(max_length=16),
]


class ExpiresAfter(BaseModel):
    """Says how long a file is kept."""

    model_config = ConfigDict(extra="forbid")

    anchor: Literal["created_at"] = "created_at"
    seconds: int = Field(MAX_FILE_SECONDS, ge=3600, le=MAX_FILE_SECONDS)


class File(BaseModel):
    """Describes a batch's input, or one of its outputs."""

    id: str
    object: Literal["file"] = "file"
    bytes: int
    filename: str
    purpose: str
    status: Literal["processed"] = "processed"
    created_at: int
    expires_at: int


class DeletedFile(BaseModel):
    """Says that a file is gone."""

    id: str
    object: Literal["file"] = "file"
    deleted: bool = True


class FilePage(BaseModel):
    """Holds one page of files."""

    object: Literal["list"] = "list"
    data: list[File]
    has_more: bool
    first_id: str | None
    last_id: str | None


class BatchRequest(BaseModel):
    """Asks for a job for each line of a file."""

    model_config = ConfigDict(extra="forbid")

    input_file_id: str
    endpoint: Endpoint
    completion_window: Literal["24h"] = "24h"
    metadata: Labels | None = None
    output_expires_after: ExpiresAfter = ExpiresAfter()


class BatchError(BaseModel):
    """Says why a whole batch failed."""

    code: str
    message: str
    param: str | None = None
    line: int | None = None


class BatchErrors(BaseModel):
    """Holds the errors that failed a whole batch."""

    object: Literal["list"] = "list"
    data: list[BatchError]


class RequestCounts(BaseModel):
    """Says how many of a batch's lines there are, and how many have ended each way."""

    total: int
    completed: int
    failed: int


class BatchUsage(BaseModel):
    """Sums up the tokens of a batch's lines that succeeded."""

    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: dict[str, int]
    output_tokens_details: dict[str, int] = {"reasoning_tokens": 0}


class Batch(BaseModel):
    """Holds a batch's request, status and counts, and once it has ended its files."""

    id: str
    object: Literal["batch"] = "batch"
    ingestion: str = Field(description="The id of the ingestion that runs this batch.")
    endpoint: str
    input_file_id: str
    completion_window: str = "24h"
    status: BatchStatus
    model: str | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None
    errors: BatchErrors | None = None
    request_counts: RequestCounts
    usage: BatchUsage | None = None
    metadata: dict[str, str] | None = None
    created_at: int
    expires_at: int
    in_progress_at: int | None = None
    finalizing_at: int | None = None
    completed_at: int | None = None
    failed_at: int | None = None
    expired_at: int | None = None
    cancelling_at: int | None = None
    cancelled_at: int | None = None

    @property
    def ended(self) -> bool:
        """Says whether the batch has completed, failed, expired or been cancelled."""
        return self.status in ("completed", "failed", "expired", "cancelled")


class BatchPage(BaseModel):
    """Holds one page of batches, newest first."""

    object: Literal["list"] = "list"
    data: list[Batch]
    has_more: bool
    first_id: str | None
    last_id: str | None
