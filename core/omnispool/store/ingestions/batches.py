"""Ingestions that are OpenAI's batches: how they are shown, and how far they have got."""

import time
from collections import Counter
from typing import Any

from sqlalchemy import Row, select

from omnispool.errors import Code, Refusal
from omnispool.ingestions.spec import IngestionSpec
from omnispool.openai.batches import BatchState, batch_id_of, ingestion_id_of
from omnispool.schemas.batches import Batch, BatchPage, BatchStatus
from omnispool.store.database import Database
from omnispool.store.ingestions import controls
from omnispool.store.ingestions.records import change, find, visible
from omnispool.store.jobs import transitions
from omnispool.store.jobs.queries import error_of
from omnispool.store.paging import read_page
from omnispool.store.tables import IngestionRow


def _status(row: Row[Any], state: BatchState) -> BatchStatus:
    if row.status in ("completed", "failed"):
        return "completed" if row.status == "completed" else "failed"
    if row.status == "cancelled" and state.has_expired:
        return "finalizing" if row.summary_due else "expired"
    if row.status == "cancelled":
        return "cancelling" if row.summary_due else "cancelled"
    if row.listing_due_at or row.error_code:
        return "validating"
    return "in_progress" if row.tally.get("pending") or row.tally.get("active") else "finalizing"


def _described(row: Row[Any]) -> Batch:
    state, tally = BatchState.model_validate(row.batch), Counter(row.tally)
    status = _status(row, state)
    failed = tally["failed"] + tally["invalid"] + tally["cancelled"]
    waiting = tally["pending"] + tally["active"]
    fields = state.model_dump(
        include={"endpoint", "input_file_id", "metadata", "expires_at", "in_progress_at"}
    ) | {
        "id": batch_id_of(row.id),
        "ingestion": row.id,
        "status": status,
        "model": row.request.get("job", {}).get("model"),
        "created_at": int(row.created_at.timestamp()),
        "request_counts": {
            "total": tally["succeeded"] + failed + waiting,
            "completed": tally["succeeded"],
            "failed": failed + (waiting if status in ("cancelled", "expired") else 0),
        },
    }
    if row.finished_at:
        name = "cancelling" if status == "cancelled" else status
        fields[f"{name}_at"] = int(row.finished_at.timestamp())
    if status == "failed":
        fields["errors"] = {"data": [error_of(row)]}
    if status == "cancelled":
        fields["cancelled_at"] = max(state.finalized_at or 0, int(row.finished_at.timestamp()))
    if status in ("completed", "cancelled", "expired"):
        written = {"finalizing_at", "output_file_id", "error_file_id", "usage"}
        fields |= state.model_dump(include=written)
    return Batch.model_validate(fields)


def _batches_of(visible_owner: str | None) -> Any:
    return select(IngestionRow).where(visible(visible_owner), IngestionRow.kind == "batch")


def get_batch(database: Database, batch_id: str, visible_owner: str | None) -> Batch:
    """Returns one batch, or refuses if the caller cannot see it."""
    query = _batches_of(visible_owner).where(IngestionRow.id == ingestion_id_of(batch_id))
    with database.transaction() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise Refusal(
            Code.NOT_FOUND, f"There is no batch {batch_id[:100]!r} that this key can see."
        )
    return _described(row)


def list_batches(
    database: Database, visible_owner: str | None, limit: int, after: str
) -> BatchPage:
    """Returns one page of batches, newest first."""
    query = _batches_of(visible_owner).order_by(IngestionRow.id.desc())
    if after:
        query = query.where(IngestionRow.id < ingestion_id_of(after))
    with database.transaction() as connection:
        return BatchPage(**read_page(connection, query, IngestionRow.id, limit, _described))


def note_model(database: Database, spec: IngestionSpec, model: str) -> None:
    """Sets the batch's model, which is that of its first valid line, unless it has one."""
    with database.transaction() as connection:
        row = find(connection, spec.id, lock=True)
        job = {"model": model} | row.request.get("job", {})
        change(connection, row, request=row.request | {"job": job})


def note_validated(database: Database, spec: IngestionSpec) -> None:
    """Lets the batch's lines become jobs, now that the file is known to be within the limits."""
    with database.transaction() as connection:
        row = find(connection, spec.id, lock=True)
        change(connection, row, batch=row.batch | {"in_progress_at": int(time.time())})


def expire_batch(database: Database, spec: IngestionSpec) -> None:
    """Cancels what is left of a batch whose time has run out."""
    with database.transaction() as connection:
        row = find(connection, spec.id, lock=True)
        if _status(row, BatchState.model_validate(row.batch)) in ("validating", "in_progress"):
            transitions.cancel_all_of(connection, row.id)
            change(connection, row, batch=row.batch | {"has_expired": True})
            controls.end(connection, row, "cancelled", summary_due=True)
