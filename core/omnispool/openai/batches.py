"""What an ingestion keeps when it is a batch."""

from pydantic import BaseModel

from omnispool.schemas.batches import BatchUsage, Endpoint


class BatchState(BaseModel):
    """Holds a batch's request and what its ingestion does not record. Times are Unix seconds."""

    endpoint: Endpoint
    input_file_id: str
    metadata: dict[str, str] | None = None
    output_seconds: int
    expires_at: int
    in_progress_at: int | None = None  # once every line has been read
    has_expired: bool = False
    finalizing_at: int | None = None
    finalized_at: int | None = None
    written_for: str | None = None  # the run and the counts that its files are of
    erasures: int = 0  # how often its jobs have been erased, which outdates a file being written
    output_file_id: str | None = None
    error_file_id: str | None = None
    usage: BatchUsage | None = None


class LinePlace(BaseModel):
    """Says where an item's line is in the input file, which is read again to make its job."""

    offset: int
    length: int
    encoding: str
    response_format: str = "json"


def batch_id_of(ingestion_id: str) -> str:
    """Returns the id that OpenAI's routes know an ingestion by."""
    return ingestion_id.replace("ing_", "batch_", 1)


def ingestion_id_of(batch_id: str) -> str:
    """Does the reverse."""
    return batch_id.replace("batch_", "ing_", 1)
