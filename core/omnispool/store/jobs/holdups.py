"""What keeps jobs from running, or from being run again."""

import time
from collections import Counter
from dataclasses import dataclass

from sqlalchemy import and_, case, func, or_, select

from omnispool.store.database import Database, now
from omnispool.store.jobs.queries import JobFilter, filtered, visible
from omnispool.store.tables import IngestionRow, JobRow

RETRIABLE, UPLOAD_GONE, BATCH_EXPIRED = "retriable", "upload_gone", "batch_expired"


@dataclass(frozen=True)
class OpenWork:
    """Describes a job or a step that waits for a worker, or has one."""

    model: str
    worker: str | None  # only while it runs
    paused: bool
    is_backing_off: bool
    needs_scheduler: bool


def open_work(database: Database, ingestion_id: str = "", job_id: str = "") -> list[OpenWork]:
    """Returns each distinct state among a job and its steps, or among an ingestion's jobs."""
    is_open = JobRow.finished_at.is_(None)
    chosen = JobRow.ingestion_id == ingestion_id if ingestion_id else JobRow.id == job_id
    is_queued = JobRow.status == "queued"
    query = select(
        JobRow.model,
        case((~is_queued, JobRow.worker)),
        JobRow.paused,
        and_(is_queued, JobRow.not_before > now()),
        and_(is_queued, JobRow.published_at.is_(None)),
    ).where(is_open, JobRow.steps_left.is_(None))
    with database.transaction() as connection:
        ids = connection.scalars(select(JobRow.id).where(chosen, is_open).limit(1000)).all()
        own = or_(JobRow.id.in_(ids), JobRow.parent_id.in_(ids))
        return [OpenWork(*row) for row in connection.execute(query.where(own).distinct())]


def has_failed_ingestion(database: Database, visible_owner: str | None, wanted: JobFilter) -> bool:
    """Says whether a retry of these jobs would take a failed ingestion up again."""
    its_jobs = select(JobRow.id).where(
        visible(visible_owner), JobRow.ingestion_id == IngestionRow.id
    )
    query = select(IngestionRow.id).where(
        IngestionRow.status == "failed", ~IngestionRow.expired, filtered(its_jobs, wanted).exists()
    )
    with database.transaction() as connection:
        return connection.scalar(query.limit(1)) is not None


def count_for_retry(
    database: Database, visible_owner: str | None, wanted: JobFilter
) -> Counter[str]:
    """Counts these jobs as RETRIABLE, or by why not, which may be their ingestion's status."""
    had_upload = JobRow.spec["inputs"][0]["filename"].as_string().is_not(None)
    verdict = case(
        (IngestionRow.status.in_(("paused", "cancelled")), IngestionRow.status),
        (IngestionRow.batch["expires_at"].as_float() < time.time(), BATCH_EXPIRED),
        (and_(~JobRow.holds_uploads, had_upload), UPLOAD_GONE),
        else_=RETRIABLE,
    ).label("verdict")
    of_ingestion = and_(IngestionRow.id == JobRow.ingestion_id, ~IngestionRow.expired)
    query = (
        select(verdict, func.count().label("jobs"))
        .select_from(JobRow)
        .outerjoin(IngestionRow, of_ingestion)
    )
    with database.transaction() as connection:
        rows = connection.execute(
            filtered(query.where(visible(visible_owner)), wanted).group_by("verdict")
        )
        return Counter({row.verdict: row.jobs for row in rows})
