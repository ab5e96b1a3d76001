"""What became of each of an ingestion's objects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Row, SQLColumnExpression, select, text, true

from omnispool.errors import Code
from omnispool.ingestions.spec import ItemState
from omnispool.schemas.ingestions import Ingestion, ObjectOutcome, SegmentOutcome
from omnispool.storage.uris import without_secrets
from omnispool.store.database import Database
from omnispool.store.jobs.queries import error_of
from omnispool.store.jobs.results import STORED_BYTES, count_in_a_batch
from omnispool.store.tables import ItemRow, JobRow
from omnispool.text import path_in_folder

_EXPORT_PAGE = 500
_STATUS_OF_STATE: dict[ItemState, str] = {
    "reused": "succeeded",
    "invalid": "failed",
    "pending": "queued",
}
# Postgres extracts the exported fields, so that a result's segments are never sent to Python.
_EXPORTED_FIELDS = text("""
    SELECT id, exported.* FROM jobs, json_to_record(result)
        AS exported (
            text text, language text, duration float8, "json" json, warnings json, speakers json,
            answers json
        )
    WHERE id = ANY(:job_ids) AND result IS NOT NULL
""")
# Postgres extracts the segments too, and leaves out their words.
_EXPORTED_SEGMENTS = text("""
    SELECT id, segment.* FROM jobs, ROWS FROM (
        json_to_recordset(result -> 'segments')
            AS (start float8, "end" float8, speaker text, channel integer, text text)
    ) WITH ORDINALITY AS segment
    WHERE id = ANY(:job_ids) ORDER BY id, ordinality
""")
JOB_ERASED = {
    "code": Code.JOB_ERASED,
    "message": "Its job was erased or has passed its retention. Output files were not removed.",
}


def outcomes(
    database: Database, ingestion: Ingestion, states: tuple[ItemState, ...] = ()
) -> Iterator[list[ObjectOutcome]]:
    """Yields an outcome for each item, a page at a time.

    No transaction is open between pages, since the reader may be a slow client.
    """
    of_jobs = (JobRow.status.label("job_status"), JobRow.labels)
    for page in item_pages(database, ingestion.id, of_jobs, states):
        results = _exported_fields(database, page)
        yield [_outcome(row, ingestion, results.get(row.job_id)) for row in page]


def item_pages(
    database: Database,
    ingestion_id: str,
    of_jobs: Sequence[SQLColumnExpression[Any]],
    states: tuple[ItemState, ...] = (),
) -> Iterator[list[Row[Any]]]:
    """Yields the items in order, each with the given columns of its job.

    A page is small enough for the results of all its jobs to be loaded at once.
    """
    query = (
        select(ItemRow, *of_jobs, STORED_BYTES.label("size"))
        .outerjoin(JobRow, JobRow.id == ItemRow.job_id)
        .where(
            ItemRow.ingestion_id == ingestion_id, ItemRow.state.in_(states) if states else true()
        )
        .order_by(ItemRow.id)
        .limit(_EXPORT_PAGE)
    )
    after = 0
    while True:
        with database.transaction() as connection:
            rows: list[Any] = list(connection.execute(query.where(ItemRow.id > after)))
        if not rows:
            return
        after = rows[-1].id
        while rows:
            count = count_in_a_batch([row.size for row in rows])
            page, rows = rows[:count], rows[count:]
            yield page


def segment_outcomes(database: Database, ingestion: Ingestion) -> Iterator[list[SegmentOutcome]]:
    """Yields a row for each segment, page by page, in the order of the objects."""
    for page in outcomes(database, ingestion):
        job_ids = [outcome.job_id for outcome in page if outcome.status == "succeeded"]
        segments = defaultdict(list)
        with database.transaction() as connection:
            for row in connection.execute(_EXPORTED_SEGMENTS, {"job_ids": job_ids}):
                segments[row.id].append(row._asdict())
        yield [
            SegmentOutcome.model_validate(dict(outcome) | segment)
            for outcome in page
            for segment in segments.get(outcome.job_id) or [{}]
        ]


def _exported_fields(database: Database, items: list[Row[Any]]) -> dict[str, dict[str, Any]]:
    job_ids = [item.job_id for item in items if item.state in ("succeeded", "reused")]
    if not job_ids:
        return {}
    with database.transaction() as connection:
        rows = connection.execute(_EXPORTED_FIELDS, {"job_ids": job_ids})
        return {row.id: row._asdict() for row in rows}


def status_of(state: ItemState, job_status: str | None, ingestion: Ingestion) -> str:
    """Returns an object's status as users see it."""
    status = _STATUS_OF_STATE.get(state, state)
    if status == "active":  # an item runs until its outputs are written, even after its job ends
        status = "queued" if job_status == "queued" else "running"
    return "cancelled" if status == "queued" and ingestion.status == "cancelled" else status


def _outcome(row: Row[Any], ingestion: Ingestion, result: dict[str, Any] | None) -> ObjectOutcome:
    status = status_of(row.state, row.job_status, ingestion)
    fields = {
        "uri": without_secrets(row.uri),
        "status": status,
        "error": error_of(row),
        "metadata": row.labels or {},
        "job_id": row.job_id,
        "reused": row.state == "reused",
        "line": row.line,
        "name": row.name,
        "path": path_in_folder(row.uri),
    }
    if status == "succeeded":
        fields |= result or {"status": "failed", "error": JOB_ERASED}
    return ObjectOutcome.model_validate(fields)
