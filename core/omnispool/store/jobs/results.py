"""Reading results. They can be megabytes, so they are loaded only on request, as JSON text."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Text, case, cast, func, select

from omnispool.errors import Code, Refusal
from omnispool.store.database import Database
from omnispool.store.jobs.queries import visible
from omnispool.store.tables import JobRow

# A result up to this size (about 15 minutes of speech) takes only milliseconds to render, so it
# needs no separate process.
SMALL_RESULT_BYTES = 32 * 1024
# A result's size as Postgres has compressed it, which is known without reading it.
STORED_BYTES = func.coalesce(func.pg_column_size(JobRow.result), 0)
# A reader of many results loads about this much at a time, to bound its memory.
STORED_BYTES_A_BATCH = 1024 * 1024

_AS_TEXT = cast(JobRow.result, Text)


def load_results(database: Database, job_ids: Collection[str]) -> dict[str, str]:
    """Returns the result of each of these jobs that exists and has succeeded."""
    query = select(JobRow.id, _AS_TEXT).where(JobRow.id.in_(job_ids), JobRow.result.is_not(None))
    with database.transaction() as connection:
        return {row[0]: row[1] for row in connection.execute(query)}


def load_metadata(database: Database, job_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    query = select(JobRow.id, JobRow.labels).where(JobRow.id.in_(job_ids))
    with database.transaction() as connection:
        return {row.id: row.labels for row in connection.execute(query)}


def check_has_transcript(connection: Connection, job_id: str, owner: str) -> None:
    """Refuses a `job://` input unless it is this owner's own transcript. Admins are not exempt."""
    query = select(JobRow.status, JobRow.spec["task"].as_string().label("task"))
    job = connection.execute(query.where(JobRow.id == job_id, visible(owner))).first()
    if job is None:
        message = (
            f"This owner has no job {job_id[:100]!r}. Check the id, and that it is not erased."
        )
        raise Refusal(Code.NOT_FOUND, message, param="inputs")
    if job.task == "ask":
        message = f"{job_id} is a question, and has no transcript to ask about."
        raise Refusal(Code.INVALID_REQUEST, message, param="inputs")
    if job.status != "succeeded":
        message = f"{job_id} has no transcript to ask about: its status is {job.status}."
        raise Refusal(Code.WRONG_STATUS, message, param="inputs")


def load_transcript(database: Database, job_id: str, owner: str) -> str:
    """Returns the result that a `job://` input names, or refuses as `check_has_transcript` does."""
    with database.transaction() as connection:
        result_json: str | None = connection.scalar(select(_AS_TEXT).filter_by(id=job_id))
        check_has_transcript(connection, job_id, owner)
    # The result is missing if the job succeeded between the two queries, so read it again.
    return result_json or load_transcript(database, job_id, owner)


def load_small_result(database: Database, job_id: str, version: int) -> str | None:
    """Returns a job's result, or None if it is large, gone or not at this version."""
    if_small = case(
        (STORED_BYTES.op(">")(SMALL_RESULT_BYTES), None),
        (func.octet_length(_AS_TEXT) <= SMALL_RESULT_BYTES, _AS_TEXT),
    )
    with database.transaction() as connection:
        query = select(if_small).where(JobRow.id == job_id, JobRow.result_version == version)
        result_json: str | None = connection.scalar(query)
    return result_json


def count_in_a_batch(stored_sizes: Collection[int]) -> int:
    """Returns how many of the first results to load together, to reach STORED_BYTES_A_BATCH."""
    total = 0
    for count, size in enumerate(stored_sizes, 1):
        total += size
        if total >= STORED_BYTES_A_BATCH:
            return count
    return len(stored_sizes)
