"""Reading results. A day's transcript is megabytes, so they come only on request, as JSON text."""

from collections.abc import Collection

from sqlalchemy import Text, case, cast, func, select

from omnispool.store.database import Database
from omnispool.store.tables import JobRow

# About a quarter of an hour of speech, which is rendered in some milliseconds.
SMALL_RESULT_BYTES = 32 * 1024
# A result's size as Postgres has compressed it, which is known without reading it.
STORED_BYTES = func.coalesce(func.pg_column_size(JobRow.result), 0)
# Whoever reads many results takes this much at a time.
STORED_BYTES_A_BATCH = 1024 * 1024

_AS_TEXT = cast(JobRow.result, Text)


def load_results(database: Database, job_ids: Collection[str]) -> dict[str, str]:
    """Returns the result of each of these jobs that exists and has succeeded."""
    query = select(JobRow.id, _AS_TEXT).where(JobRow.id.in_(job_ids), JobRow.result.is_not(None))
    with database.transaction() as connection:
        return {row[0]: row[1] for row in connection.execute(query)}


def load_small_result(database: Database, job_id: str) -> str | None:
    """Returns a job's result, or None if it is large or gone."""
    if_small = case(
        (STORED_BYTES.op(">")(SMALL_RESULT_BYTES), None),
        (func.octet_length(_AS_TEXT) <= SMALL_RESULT_BYTES, _AS_TEXT),
    )
    with database.transaction() as connection:
        result_json: str | None = connection.scalar(select(if_small).where(JobRow.id == job_id))
    return result_json


def count_in_a_batch(stored_sizes: Collection[int]) -> int:
    """Returns how many of these results, from the first on, are to be read at once."""
    total = 0
    for count, size in enumerate(stored_sizes, 1):
        total += size
        if total >= STORED_BYTES_A_BATCH:
            return count
    return len(stored_sizes)
