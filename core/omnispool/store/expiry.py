"""Finding what has been kept long enough."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, and_, delete, exists, select, update

from omnispool.settings import DAY_SECONDS
from omnispool.store.database import Database, now
from omnispool.store.statistics import HISTORY_DAYS
from omnispool.store.submissions import IDEMPOTENCY_SECONDS
from omnispool.store.tables import (
    DeliveryRow,
    IdempotencyRow,
    IngestionRow,
    ItemRow,
    JobRow,
    MinuteRow,
    WorkerRow,
)
from omnispool.uris import result_prefix, upload_prefix


def forget_bookkeeping(database: Database) -> None:
    with database.transaction() as connection:
        old_keys = IdempotencyRow.created_at < now(-IDEMPOTENCY_SECONDS)
        connection.execute(delete(IdempotencyRow).where(old_keys))
        connection.execute(
            delete(MinuteRow).where(MinuteRow.minute < now(-HISTORY_DAYS * DAY_SECONDS))
        )
        old_workers = WorkerRow.seen_at < now(-HISTORY_DAYS * DAY_SECONDS)
        connection.execute(delete(WorkerRow).where(old_workers))


def _ended_before(days: float) -> ColumnElement[bool]:
    return JobRow.finished_at < now(-days * DAY_SECONDS)


def is_expired(days: float) -> ColumnElement[bool]:
    """Not while its webhook is undelivered, or its ingestion still needs it."""
    undelivered = exists().where(DeliveryRow.job_id == JobRow.id)
    uncollected = exists().where(
        ItemRow.ingestion_id == JobRow.ingestion_id,
        ItemRow.state == "active",
        ItemRow.job_id == JobRow.id,
    )
    return and_(_ended_before(days), ~undelivered, ~uncollected)


def forget_ingestions(database: Database, days: float) -> None:
    old = IngestionRow.finished_at < now(-days * DAY_SECONDS)
    with database.transaction() as connection:
        gone = connection.scalars(delete(IngestionRow).where(old).returning(IngestionRow.id)).all()
        connection.execute(delete(IdempotencyRow).where(IdempotencyRow.resource_id.in_(gone)))
        connection.execute(
            update(JobRow).where(JobRow.ingestion_id.in_(gone)).values(ingestion_id=None)
        )


def sources_in_use(database: Database) -> tuple[str, ...]:
    query = select(IngestionRow.request).where(IngestionRow.finished_at.is_(None))
    with database.transaction() as connection:
        return tuple(r.get("source") or r["manifest"] for r in connection.scalars(query))


def expired_jobs(database: Database, days: float, limit: int) -> list[str]:
    with database.transaction() as connection:
        return list(connection.scalars(select(JobRow.id).where(is_expired(days)).limit(limit)))


def release_uploads(database: Database, days: float, limit: int) -> list[str]:
    """Mark ended jobs as no longer holding their uploads, and return their ids."""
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
    """For each of the jobs that exists, the prefixes under which its objects are still needed."""
    query = select(JobRow.id, JobRow.status, JobRow.lease, JobRow.holds_uploads)
    with database.transaction() as connection:
        rows = connection.execute(query.where(JobRow.id.in_(job_ids))).all()
    return {
        job_id: (upload_prefix(job_id),) * holds_uploads
        + (result_prefix(job_id, lease),) * (status in ("running", "succeeded"))
        for job_id, status, lease, holds_uploads in rows
    }
