"""What became of each of an ingestion's objects."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import select, true

from omnispool.schemas.ingestions import Ingestion, ObjectOutcome
from omnispool.store.database import Database
from omnispool.store.queries import error_of
from omnispool.store.tables import ItemRow, JobRow
from omnispool.uris import without_secrets

_EXPORT_PAGE = 500
_STATUS_OF_STATE = {"reused": "succeeded", "invalid": "failed", "pending": "queued"}


def outcomes(
    database: Database, ingestion: Ingestion, states: tuple[str, ...] = ()
) -> Iterator[list[ObjectOutcome]]:
    """Page by page, with no transaction held while a slow client reads."""
    query = (
        select(ItemRow, JobRow.status.label("job_status"), JobRow.labels, JobRow.result)
        .outerjoin(JobRow, JobRow.id == ItemRow.job_id)
        .where(
            ItemRow.ingestion_id == ingestion.id, ItemRow.state.in_(states) if states else true()
        )
        .order_by(ItemRow.id)
        .limit(_EXPORT_PAGE)
    )
    after = 0
    while True:
        with database.transaction() as connection:
            rows = connection.execute(query.where(ItemRow.id > after)).all()
        if not rows:
            return
        after = rows[-1].id
        yield [_outcome(row, ingestion) for row in rows]


def _outcome(row: Any, ingestion: Ingestion) -> ObjectOutcome:
    status = _STATUS_OF_STATE.get(row.state, row.state)
    if status == "active":  # it has not ended until its outputs are written
        status = "queued" if row.job_status == "queued" else "running"
    if status == "queued" and ingestion.status == "cancelled":
        status = "cancelled"
    result = row.result if status == "succeeded" and row.result else {}
    return ObjectOutcome.model_validate(
        {
            name: result[name]
            for name in ("text", "language", "duration", "json", "warnings")
            if result
        }
        | {
            "uri": without_secrets(row.uri),
            "status": status,
            "error": error_of(row),
            "metadata": row.labels or {},
            "job_id": row.job_id,
            "reused": row.state == "reused",
            "line": row.line,
            "name": row.name,
        }
    )
