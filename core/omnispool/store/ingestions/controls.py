"""Every change of an ingestion's status."""

import time
from collections import Counter
from typing import Any

from sqlalchemy import Connection, Row, select, update

from omnispool.errors import Code, Refusal
from omnispool.ingestions.spec import ItemState
from omnispool.queue.publisher import Ticket
from omnispool.schemas.ingestions import Ingestion
from omnispool.store.database import Database, now
from omnispool.store.ingestions.records import change, describe, find
from omnispool.store.jobs import transitions
from omnispool.store.jobs.queries import unfinished_of
from omnispool.store.outbox import enqueue_webhook
from omnispool.store.tables import IngestionRow, ItemRow, JobRow


def _require(row: Row[Any], action: str, *statuses: str) -> None:
    if row.status not in statuses:
        message = f"The ingestion's status is {row.status}, so it cannot be {action}."
        raise Refusal(Code.WRONG_STATUS, message)


def _change_queued_jobs(connection: Connection, ingestion_id: str, **values: Any) -> None:
    queued = (unfinished_of(ingestion_id), JobRow.status == "queued")
    connection.execute(update(JobRow).where(*queued).values(published_at=None, **values))


def pause(database: Database, ingestion_id: str, visible_owner: str | None) -> Ingestion:
    """Lets running jobs finish, and starts no other."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, visible_owner, lock=True)
        _require(row, "paused", "running", "paused")
        _change_queued_jobs(connection, row.id, paused=True)
        change(connection, row, status="paused")
        return describe(connection, find(connection, row.id))


def resume(database: Database, ingestion_id: str, visible_owner: str | None) -> Ingestion:
    """Lets a paused ingestion's jobs start again."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, visible_owner, lock=True)
        _require(row, "resumed", "running", "paused")
        if row.status == "paused":
            # The date too, since that is how an API of release 0.1.0 pauses them.
            _change_queued_jobs(connection, row.id, paused=False, not_before=now())
            change(connection, row, status="running")
        return describe(connection, find(connection, row.id))


def cancel(database: Database, ingestion_id: str, visible_owner: str | None) -> Ingestion:
    """Cancels it with its jobs.

    Items without a job are left as they are, and only read as cancelled.
    """
    with database.transaction() as connection:
        row = find(connection, ingestion_id, visible_owner, lock=True)
        _require(row, "cancelled", "running", "paused", "cancelled")
        if row.status != "cancelled":
            transitions.cancel_all_of(connection, row.id)
            end(connection, row, "cancelled", summary_due=True)
        return describe(connection, find(connection, row.id))


def end(connection: Connection, locked: Row[Any], status: str, *, summary_due: bool) -> None:
    """Gives a locked ingestion its final status, and queues its webhook."""
    change(connection, locked, status=status, finished_at=now(), summary_due=summary_due)
    if url := locked.request.get("webhook_url"):
        ended = describe(connection, find(connection, locked.id))
        data = ended.model_dump(mode="json", include={"id", "status", "counts", "summary", "error"})
        data |= {"run": locked.run, "metadata": ended.job.get("metadata", {})}
        enqueue_webhook(connection, "ingestion", find(connection, locked.id), url, data)


def _move_items(
    connection: Connection,
    locked: Row[Any],
    states: tuple[ItemState, ...],
    to: ItemState,
    **only: str,
) -> Counter[str]:
    moved: Counter[str] = Counter()
    for state in states:
        count = connection.execute(
            update(ItemRow)
            .filter_by(ingestion_id=locked.id, state=state, **only)
            .values(state=to, error_code=None, error_message=None)
        ).rowcount
        moved.update({state: -count, to: count})
    return moved


def _reopen(connection: Connection, locked: Row[Any], moved: Counter[str]) -> None:
    values: dict[str, Any] = {}
    if locked.finished_at:
        values = {"status": "running", "finished_at": None, "run": locked.run + 1, "setbacks": {}}
    if locked.error_code:
        values |= {"error_code": None, "error_message": None}
    # A listing that failed goes on from where it stopped. A fault of ours has left it as it was.
    if locked.error_code and locked.error_code != Code.INTERNAL_ERROR:
        values["listing_due_at"] = now()
    change(connection, locked, moved, **values)


def _check_not_expired(row: Row[Any]) -> None:
    if row.batch and time.time() > row.batch["expires_at"]:
        message = (
            "This is a batch whose time has run out. Make a new one of the lines that are left."
        )
        raise Refusal(Code.WRONG_STATUS, message)


def retry(database: Database, ingestion_id: str, visible_owner: str | None) -> Ingestion:
    """Runs again what failed or was cancelled. A bad manifest row stays failed."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, visible_owner, lock=True)
        _check_not_expired(row)
        # A cancelled ingestion's jobs were all stopped, though they may not be collected yet.
        uncollected: tuple[ItemState, ...] = ("active",) if row.status == "cancelled" else ()
        moved = _move_items(connection, row, ("failed", "cancelled", *uncollected), "pending")
        if moved["pending"] or row.status != "completed":
            _reopen(connection, row, moved)
        return describe(connection, find(connection, row.id))


def retry_cause(database: Database, ingestion_id: str, visible_owner: str | None, code: str) -> int:
    """Runs again the objects that failed with this code, and returns their number."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, visible_owner, lock=True)
        _check_not_expired(row)
        if row.status == "cancelled":
            message = "The ingestion is cancelled, so only all that is left of it can be run."
            raise Refusal(Code.WRONG_STATUS, message)
        moved = _move_items(connection, row, ("failed",), "pending", error_code=code)
        if moved["pending"]:
            _reopen(connection, row, moved)
        return moved["pending"]


def retry_job(database: Database, job_id: str, visible_owner: str | None) -> Ticket:
    """Starts a new run of any job. If it belongs to an ingestion, that takes it up again."""
    with database.transaction() as connection:
        ingestion_id = connection.scalar(
            select(IngestionRow.id)
            .join(JobRow, JobRow.ingestion_id == IngestionRow.id)
            .where(JobRow.id == job_id, ~IngestionRow.expired)
        )
        # Locked before the job, in the order that everything else takes.
        row = find(connection, ingestion_id, lock=True) if ingestion_id else None
        ticket = transitions.start_new_run(connection, job_id, visible_owner)
        if row is None:
            return ticket
        if row.status in ("cancelled", "paused"):
            message = f"The job's ingestion is {row.status}. Resume or retry that instead."
            raise Refusal(Code.WRONG_STATUS, message)
        _check_not_expired(row)
        moved = _move_items(connection, row, ("failed", "cancelled"), "active", job_id=job_id)
        _reopen(connection, row, moved)
        return ticket
