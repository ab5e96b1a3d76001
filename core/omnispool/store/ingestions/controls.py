"""Pausing, resuming, cancelling, ending and retrying ingestions."""

import time
from collections import Counter
from typing import Any

from sqlalchemy import Connection, Row, select, update

from omnispool.errors import Code, Refusal
from omnispool.ingestions.rights import check_may_run
from omnispool.ingestions.spec import ItemState
from omnispool.jobs.admission import check_source
from omnispool.jobs.rights import check_priority
from omnispool.schemas.ingestions import Ingestion
from omnispool.settings import Settings
from omnispool.store.database import Database, now
from omnispool.store.ingestions.packs import drop_packs
from omnispool.store.ingestions.records import (
    IS_NOT_BLANK,
    change,
    check_room_for_another,
    describe,
    find,
    spec_of,
)
from omnispool.store.jobs import transitions
from omnispool.store.jobs.submissions import check_backlog
from omnispool.store.keys import IS_VALID, ApiKey
from omnispool.store.outbox import enqueue_webhook
from omnispool.store.tables import IngestionRow, ItemRow, JobRow, KeyRow

_IN_A_WEBHOOK = {"id", "status", "counts", "warnings", "scores", "summary", "error"}


def _require(row: Row[Any], action: str, *statuses: str) -> None:
    if row.status not in statuses:
        message = f"The ingestion's status is {row.status}, so it cannot be {action}."
        raise Refusal(Code.WRONG_STATUS, message)


def pause(database: Database, ingestion_id: str, visible_owner: str | None) -> Ingestion:
    """Lets running jobs finish, and starts no other."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, visible_owner, lock=True)
        _require(row, "paused", "running", "paused")
        pause_locked(connection, row)
        return describe(connection, find(connection, row.id))


def pause_locked(connection: Connection, locked: Row[Any], because: Refusal | None = None) -> None:
    """Pauses a locked ingestion. `because` is shown on it until it is resumed."""
    transitions.pause_all_of(connection, locked.id, True)
    change(connection, locked, status="paused")
    if because:
        change(
            connection, locked, paused_because={"code": because.code, "message": because.message}
        )


def resume(database: Database, settings: Settings, ingestion_id: str, key: ApiKey) -> Ingestion:
    """Resumes a paused ingestion under the caller's key. A running one only moves to that key."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, key.visible_owner, lock=True)
        _require(row, "resumed", "running", "paused")
        # Ingestions stored by release 0.2.0 or earlier record no API key, and may finish with their
        # original rights. A watch never finishes, so it always moves to the caller's key.
        if row.key_id or row.request.get("watch"):
            move_to_key(connection, settings, row, key)
        if row.status == "paused":
            transitions.pause_all_of(connection, row.id, False)
            change(connection, row, status="running", paused_because=None)
        return describe(connection, find(connection, row.id))


def move_to_key(connection: Connection, settings: Settings, locked: Row[Any], key: ApiKey) -> None:
    """Makes a locked ingestion run under this API key, or refuses if the key lacks a right."""
    if key.owner == locked.owner:
        check_may_run(spec_of(locked), key.rights, settings)
        rights = key.rights.model_dump(exclude_none=True)
        change(connection, locked, key_id=key.id, rights=rights or None)
        return
    # The caller is an admin, acting on another owner's ingestion. Keep the ingestion's recorded
    # rights: with an admin's, its manifest could read anyone's files. Switch to the admin's key
    # only if the ingestion's own key can no longer run it.
    its_key_works = select(KeyRow.id).where(KeyRow.id == locked.key_id, IS_VALID)
    if locked.paused_because or (locked.key_id and not connection.scalar(its_key_works)):
        change(connection, locked, key_id=key.id)


def cancel(database: Database, ingestion_id: str, visible_owner: str | None) -> Ingestion:
    """Cancels an ingestion and its unfinished jobs.

    Items that have no job stay `pending` and are only shown as cancelled, since there may be
    millions of them.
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
    drop_packs(connection, locked.id)
    if url := locked.request.get("webhook_url"):
        ended = describe(connection, find(connection, locked.id))
        data = ended.model_dump(mode="json", include=_IN_A_WEBHOOK)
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
            .where(IS_NOT_BLANK)
            .values(state=to, error_code=None, error_message=None)
        ).rowcount
        moved.update({state: -count, to: count})
    return moved


def _reopen(
    connection: Connection, settings: Settings, locked: Row[Any], key: ApiKey, moved: Counter[str]
) -> None:
    if locked.request.get("watch") and not locked.finished_at:
        # An unfinished watch keeps its key. Otherwise, revoking a key that had merely retried one
        # item would pause the whole watch.
        check_may_run(spec_of(locked), key.rights, settings)
    else:
        move_to_key(connection, settings, locked, key)
    values: dict[str, Any] = {}
    if locked.finished_at:
        check_room_for_another(connection, locked.owner, key)
        values = {"status": "running", "finished_at": None, "run": locked.run + 1, "setbacks": {}}
        values |= {"paused_because": None, "conclusions": None}
    if locked.error_code:
        values |= {"error_code": None, "error_message": None}
    # Restart a listing that failed, which continues from its cursor. That is not needed after an
    # internal error, which leaves an unfinished listing scheduled in `listing_due_at`.
    is_listed = locked.listing.get("is_complete")
    if locked.error_code and locked.error_code != Code.INTERNAL_ERROR and not is_listed:
        values["listing_due_at"] = now()
    change(connection, locked, moved, **values)


def _check_not_expired(row: Row[Any]) -> None:
    if row.kind == "batch" and time.time() > row.batch["expires_at"]:
        message = (
            "This is a batch whose time has run out. Make a new one of the lines that are left."
        )
        raise Refusal(Code.WRONG_STATUS, message)


def retry(database: Database, settings: Settings, ingestion_id: str, key: ApiKey) -> Ingestion:
    """Runs the failed and cancelled items again under this key. Invalid items stay failed."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, key.visible_owner, lock=True)
        _check_not_expired(row)
        if row.status == "cancelled" and row.request.get("watch"):
            message = (
                "A watch that was cancelled cannot be retried. Start a new ingestion, which skips "
                "what is done already."
            )
            raise Refusal(Code.WRONG_STATUS, message)
        # In a cancelled ingestion, retry `active` items too. Their jobs were stopped, but the
        # scheduler may not have recorded that in the items yet.
        uncollected: tuple[ItemState, ...] = ("active",) if row.status == "cancelled" else ()
        moved = _move_items(connection, row, ("failed", "cancelled", *uncollected), "pending")
        if moved["pending"] or row.status != "completed":
            _reopen(connection, settings, row, key, moved)
        return describe(connection, find(connection, row.id))


def retry_cause(
    database: Database, settings: Settings, ingestion_id: str, key: ApiKey, code: str
) -> int:
    """Runs again the objects that failed with this code, and returns their number."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, key.visible_owner, lock=True)
        _check_not_expired(row)
        if row.status == "cancelled":
            message = "The ingestion is cancelled, so only all that is left of it can be run."
            raise Refusal(Code.WRONG_STATUS, message)
        moved = _move_items(connection, row, ("failed",), "pending", error_code=code)
        if moved["pending"]:
            _reopen(connection, settings, row, key, moved)
        return moved["pending"]


def retry_job(database: Database, settings: Settings, job_id: str, key: ApiKey) -> None:
    """Starts a new run of a job under this key, and reopens the job's ingestion if it has one."""
    with database.transaction() as connection:
        ingestion_id = connection.scalar(
            select(IngestionRow.id)
            .join(JobRow, JobRow.ingestion_id == IngestionRow.id)
            .where(JobRow.id == job_id, ~IngestionRow.expired)
        )
        # Lock the ingestion before the job, as all other code does, to avoid a deadlock.
        row = find(connection, ingestion_id, lock=True) if ingestion_id else None
        # Only a job outside any ingestion counts towards the API key's limit on its backlog.
        counted_for = None if row else key.id
        job = transitions.start_new_run(connection, job_id, key.visible_owner, key_id=counted_for)
        _check_may_submit(job, key, settings)
        if row is None:
            check_backlog(connection, key, key.backlog_limit(settings))
        elif row.status in ("cancelled", "paused"):
            message = f"The job's ingestion is {row.status}. Resume or retry that instead."
            raise Refusal(Code.WRONG_STATUS, message)
        else:
            _check_not_expired(row)
            moved = _move_items(connection, row, ("failed", "cancelled"), "active", job_id=job_id)
            _reopen(connection, settings, row, key, moved)


def _check_may_submit(job: Row[Any], key: ApiKey, settings: Settings) -> None:
    check_priority(job.priority, key.rights)
    for item in job.spec["inputs"]:
        if "place" in item:
            message = "Its media is inside a data set. Retry the ingestion, which reads it again."
            raise Refusal(Code.WRONG_STATUS, message)
        # An input with a filename was uploaded with the job, so reading it needs no permission.
        if "filename" not in item:
            check_source(item["uri"], settings, "inputs", job.owner, key.rights)
