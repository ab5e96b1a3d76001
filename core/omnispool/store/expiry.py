"""The queries that find and expire data whose retention has ended."""

from collections.abc import Collection

from sqlalchemy import (
    ColumnElement,
    and_,
    delete,
    exists,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import array

from omnispool.settings import DAY_SECONDS
from omnispool.storage.uris import upload_prefix
from omnispool.store.database import Database, change_in_batches, now
from omnispool.store.erasure.cleanups import add_cleanups
from omnispool.store.erasure.ingestions import hide
from omnispool.store.jobs.submissions import IDEMPOTENCY_SECONDS
from omnispool.store.keys import digest
from omnispool.store.minutes import HISTORY_DAYS
from omnispool.store.tables import (
    DeliveryRow,
    FileRow,
    IdempotencyRow,
    IngestionRow,
    ItemRow,
    JobRow,
    MinuteRow,
    WorkerRow,
)
from omnispool.text import path_in_folder

# How long a chat with `store: false` is kept, so that a disconnected client can ask again.
_EPHEMERAL_SECONDS = 600
_HAS_NO_WEBHOOK_WAITING = ~exists().where(DeliveryRow.job_id == JobRow.id)
IS_ENDED_CHAT = and_(JobRow.is_ephemeral, JobRow.finished_at.is_not(None), _HAS_NO_WEBHOOK_WAITING)
IS_UNCOLLECTED_CHAT = and_(IS_ENDED_CHAT, JobRow.finished_at < now(-_EPHEMERAL_SECONDS))


def forget_bookkeeping(database: Database) -> None:
    """Removes old idempotency keys, statistics and workers' reports."""
    history_ends = now(-HISTORY_DAYS * DAY_SECONDS)
    old_keys = IdempotencyRow.created_at < now(-IDEMPOTENCY_SECONDS)
    change_in_batches(database, delete(IdempotencyRow), old_keys)
    change_in_batches(database, delete(MinuteRow), MinuteRow.minute < history_ends)
    change_in_batches(database, delete(WorkerRow), WorkerRow.seen_at < history_ends)


def _ended_before(days: float) -> ColumnElement[bool]:
    return JobRow.finished_at < now(-days * DAY_SECONDS)


def is_expired(days: float) -> ColumnElement[bool]:
    """Returns the condition for erasing a job: it is old, and no webhook or ingestion needs it."""
    uncollected = exists().where(
        ItemRow.state.in_(("active", "pending")), ItemRow.job_id == JobRow.id
    )
    # A batch's output files are rebuilt from its jobs, so the jobs stay as long as the batch.
    in_a_batch = exists().where(
        IngestionRow.id == JobRow.ingestion_id,
        IngestionRow.kind == "batch",
        ~IngestionRow.expired,
    )
    return and_(_ended_before(days), _HAS_NO_WEBHOOK_WAITING, ~uncollected, ~in_a_batch)


def hide_old_ingestions(database: Database, days: float, limit: int) -> bool:
    """Hides some old ingestions, for the eraser to delete. Returns whether it found any."""
    old = select(IngestionRow).where(
        IngestionRow.finished_at < now(-days * DAY_SECONDS), ~IngestionRow.expired
    )
    with database.transaction() as connection:
        some = old.limit(limit).with_for_update(key_share=True, skip_locked=True)
        rows = connection.execute(some).all()
        for row in rows:
            hide(connection, row, erases_jobs=False)
    return bool(rows)


def expire_old_files(database: Database, days: float, *purposes: str) -> None:
    """Marks batch files with these purposes as expired if they are older than `days`."""
    old = (FileRow.created_at < now(-days * DAY_SECONDS), FileRow.expires_at > now())
    expire = update(FileRow).values(expires_at=now())
    change_in_batches(database, expire, FileRow.purpose.in_(purposes), *old)


def sources_in_use(database: Database) -> tuple[str, ...]:
    """Returns each unfinished ingestion's source, or its manifest's uploaded folder."""
    query = select(IngestionRow.request).where(IngestionRow.finished_at.is_(None))
    with database.transaction() as connection:
        requests = connection.scalars(query).all()
    return tuple(
        r.get("source") or r["manifest"].removesuffix(path_in_folder(r["manifest"]) or "")
        for r in requests
    )


def inputs_in_use(database: Database, uris: Collection[str]) -> set[str]:
    """Returns the URIs among `uris` that are the input of an unfinished job."""
    uri_of = {digest(uri): uri for uri in uris}
    reading = (JobRow.uri_digests.has_any(array(list(uri_of))), JobRow.finished_at.is_(None))
    with database.transaction() as connection:
        found = connection.scalars(select(JobRow.uri_digests).where(*reading))
        return {uri_of[each] for digests in found for each in digests if each in uri_of}


def find_jobs(database: Database, condition: ColumnElement[bool], limit: int) -> list[str]:
    with database.transaction() as connection:
        return list(connection.scalars(select(JobRow.id).where(condition).limit(limit)))


def release_uploads(database: Database, days: float, limit: int) -> bool:
    """Queues the deletion of some old jobs' uploads. Returns whether it found any."""
    old = (
        select(JobRow.id)
        .where(_ended_before(days), JobRow.holds_uploads)
        .limit(limit)
        .with_for_update(skip_locked=True)
        .cte()
    )
    release = update(JobRow).where(JobRow.id == old.c.id).values(holds_uploads=False)
    with database.transaction() as connection:
        job_ids = connection.scalars(release.returning(JobRow.id)).all()
        return bool(add_cleanups(connection, map(upload_prefix, job_ids)))
