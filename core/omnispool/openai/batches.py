"""The extra state that is stored for an OpenAI batch, which runs as an ingestion."""

from pydantic import BaseModel

from omnispool.schemas.batches import BatchUsage, Endpoint


class BatchState(BaseModel):
    """A batch's request, and the progress that its ingestion does not record.

    Times are in Unix seconds.
    """

    endpoint: Endpoint
    input_file_id: str
    metadata: dict[str, str] | None = None
    output_seconds: int
    expires_at: int
    in_progress_at: int | None = None  # set once every line of the input has been read
    has_expired: bool = False
    finalizing_at: int | None = None
    finalized_at: int | None = None
    # The output files are out of date unless this digest, saved when they were written, still
    # matches the ingestion's run number and item counts.
    written_for: str | None = None
    # Goes up whenever some of the batch's jobs are erased. An output file that was begun before
    # that may hold erased results, and must be written again.
    erasures: int = 0
    output_file_id: str | None = None
    error_file_id: str | None = None
    usage: BatchUsage | None = None


class LinePlace(BaseModel):
    """The byte range of a request in a batch's input file, from which its job is made later."""

    offset: int
    length: int
    encoding: str
    response_format: str = "json"


def batch_id_of(ingestion_id: str) -> str:
    """Returns the id under which OpenAI's batch routes show an ingestion."""
    return ingestion_id.replace("ing_", "batch_", 1)


def ingestion_id_of(batch_id: str) -> str:
    return batch_id.replace("batch_", "ing_", 1)
