"""Finding what has been kept long enough."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Delete,
    Update,
    and_,
    any_,
    delete,
    exists,
    func,
    literal_column,
    or_,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import array

from omnispool.schemas.jobs import UNFINISHED
from omnispool.settings import DAY_SECONDS
from omnispool.storage.uris import audio_prefix, download_prefix, result_prefix, upload_prefix
from omnispool.store.database import Database, now
from omnispool.store.jobs.queries import NOT_A_STEP
from omnispool.store.jobs.submissions import IDEMPOTENCY_SECONDS
from omnispool.store.keys import digest
from omnispool.store.minutes import HISTORY_DAYS
from omnispool.store.tables import (
    DeliveryRow,
    IdempotencyRow,
    IngestionRow,
    ItemRow,
    JobRow,
    MinuteRow,
    WorkerRow,
)

_ROWS_A_TRANSACTION = 2000


def _in_batches(
    database: Database, change: Delete | Update, *conditions: ColumnElement[bool]
) -> None:
    """For a change that makes the conditions false. No transaction is long or locks much."""
    ctid: ColumnElement[Any] = literal_column("ctid")
    batch = (
        select(ctid)
        .select_from(change.table)
        .where(*conditions)
        .limit(_ROWS_A_TRANSACTION)
        .correlate(None)
    )
    statement = change.where(ctid == any_(func.array(batch.scalar_subquery())))
    while True:
        with database.transaction() as connection:
            if not connection.execute(statement).rowcount:
                return


def forget_bookkeeping(database: Database) -> None:
    """Removes old idempotency keys, statistics and workers' reports."""
    history_ends = now(-HISTORY_DAYS * DAY_SECONDS)
    old_keys = IdempotencyRow.created_at < now(-IDEMPOTENCY_SECONDS)
    _in_batches(database, delete(IdempotencyRow), old_keys)
    _in_batches(database, delete(MinuteRow), MinuteRow.minute < history_ends)
    _in_batches(database, delete(WorkerRow), WorkerRow.seen_at < history_ends)


def _ended_before(days: float) -> ColumnElement[bool]:
    return and_(JobRow.finished_at < now(-days * DAY_SECONDS), NOT_A_STEP)


def is_expired(days: float) -> ColumnElement[bool]:
    """Returns the condition for erasing a job: it is old, and no webhook or ingestion needs it."""
    undelivered = exists().where(DeliveryRow.job_id == JobRow.id)
    uncollected = exists().where(ItemRow.state == "active", ItemRow.job_id == JobRow.id)
    # A batch reads all its results at its end.
    unwritten = exists().where(
        IngestionRow.id == JobRow.ingestion_id,
        IngestionRow.batch.is_not(None),
        or_(IngestionRow.finished_at.is_(None), IngestionRow.summary_due),
    )
    return and_(_ended_before(days), ~undelivered, ~uncollected, ~unwritten)


def forget_ingestions(database: Database, days: float) -> None:
    """Removes old ingestions.

    Each is hidden first, so that nobody exports or retries half of one.
    """
    old = or_(IngestionRow.finished_at < now(-days * DAY_SECONDS), IngestionRow.expired)
    with database.transaction() as connection:
        ingestion_ids = connection.scalars(select(IngestionRow.id).where(old)).all()
    for ingestion_id in ingestion_ids:
        this = IngestionRow.id == ingestion_id
        with database.transaction() as connection:
            hide = update(IngestionRow).where(this, old).values(expired=True, summary_due=False)
            if not connection.execute(hide).rowcount:
                continue  # it has been retried meanwhile
            connection.execute(delete(IdempotencyRow).filter_by(resource_id=ingestion_id))
        _in_batches(database, delete(ItemRow), ItemRow.ingestion_id == ingestion_id)
        detach = update(JobRow).values(ingestion_id=None)
        _in_batches(database, detach, JobRow.ingestion_id == ingestion_id)
        _in_batches(database, delete(IngestionRow), this)


def sources_in_use(database: Database) -> tuple[str, ...]:
    """Returns the source or manifest of each unfinished ingestion."""
    query = select(IngestionRow.request).where(IngestionRow.finished_at.is_(None))
    with database.transaction() as connection:
        return tuple(r.get("source") or r["manifest"] for r in connection.scalars(query))


def inputs_in_use(database: Database, uris: Collection[str]) -> set[str]:
    """Returns those of these objects that an unfinished job has as an input."""
    uri_of = {digest(uri): uri for uri in uris}
    reading = (JobRow.uri_digests.has_any(array(list(uri_of))), JobRow.finished_at.is_(None))
    with database.transaction() as connection:
        found = connection.scalars(select(JobRow.uri_digests).where(*reading))
        return {uri_of[each] for digests in found for each in digests if each in uri_of}


def expired_jobs(database: Database, days: float, limit: int) -> list[str]:
    """Returns the ids of some jobs that are due to be erased."""
    with database.transaction() as connection:
        return list(connection.scalars(select(JobRow.id).where(is_expired(days)).limit(limit)))


def release_uploads(database: Database, days: float, limit: int) -> list[str]:
    """Marks ended jobs as no longer holding their uploads, and returns their ids."""
    old = (
        select(JobRow.id)
        .where(_ended_before(days), JobRow.holds_uploads)
        .limit(limit)
        .with_for_update(skip_locked=True)
        .cte()
    )
    release = update(JobRow).where(JobRow.id == old.c.id).values(holds_uploads=False)
    with database.transaction() as connection:
        return list(connection.scalars(release.returning(JobRow.id)))


def owned_prefixes(database: Database, job_ids: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Returns, for each job that exists, the prefixes under which its objects are still needed."""
    query = select(JobRow.id, JobRow.status, JobRow.lease, JobRow.holds_uploads)
    with database.transaction() as connection:
        rows = connection.execute(query.where(JobRow.id.in_(job_ids))).all()
    owned = {}
    for job_id, status, lease, holds_uploads in rows:
        prefixes = [audio_prefix(job_id)]
        if holds_uploads:
            prefixes.append(upload_prefix(job_id))
        if status in ("running", "succeeded"):
            prefixes.append(result_prefix(job_id, lease))
        if status in UNFINISHED:
            prefixes.append(download_prefix(job_id))
        owned[job_id] = tuple(prefixes)
    return owned
