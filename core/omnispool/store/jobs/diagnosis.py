"""Queries with which the dashboard explains why jobs wait, or cannot be retried."""

import time
from collections import Counter
from dataclasses import dataclass

from sqlalchemy import and_, case, func, select

from omnispool.errors import Code
from omnispool.schemas.jobs import UNFINISHED, JobSummary
from omnispool.store.database import Database, now
from omnispool.store.jobs.queries import JobFilter, filtered, visible
from omnispool.store.tables import IngestionRow, JobRow, StepRow

RETRIABLE, UPLOAD_GONE, BATCH_EXPIRED = "retriable", "upload_gone", "batch_expired"
SAME_UPLOAD = "same_upload"
# A job that failed with one of these codes will fail again, unless its file or options change.
_FAULTS_OF_THE_FILE = (
    Code.EMPTY_FILE, Code.NOT_MEDIA, Code.UNREADABLE_MEDIA, Code.NO_AUDIO, Code.NO_SUCH_TRACK,
    Code.RANGE_OUTSIDE_MEDIA, Code.UNSUPPORTED_INPUT, Code.SCRIPT_MISMATCH,
)  # fmt: skip


@dataclass(frozen=True)
class OpenWork:
    """The state of a step that waits for a worker, or has one."""

    model: str
    worker: str | None  # the id of the worker that runs the step, or None while it waits
    paused: bool
    is_backing_off: bool


def open_work(database: Database, ingestion_id: str = "", job_id: str = "") -> list[OpenWork]:
    """Returns each distinct state among the unfinished steps of a job or of an ingestion."""
    chosen = JobRow.ingestion_id == ingestion_id if ingestion_id else JobRow.id == job_id
    job_ids = select(JobRow.id).where(chosen, JobRow.finished_at.is_(None)).limit(1000)
    is_queued = StepRow.status == "queued"
    query = select(
        StepRow.model,
        case((~is_queued, StepRow.worker)),
        StepRow.paused,
        and_(is_queued, StepRow.not_before > now()),
    ).where(StepRow.status.in_(UNFINISHED), StepRow.job_id.in_(job_ids))
    with database.transaction() as connection:
        return [OpenWork(*row) for row in connection.execute(query.distinct())]


def has_failed_ingestion(database: Database, visible_owner: str | None, wanted: JobFilter) -> bool:
    """Says whether a retry of these jobs would reopen an ingestion that has failed."""
    its_jobs = select(JobRow.id).where(
        visible(visible_owner), JobRow.ingestion_id == IngestionRow.id
    )
    query = select(IngestionRow.id).where(
        IngestionRow.status == "failed", ~IngestionRow.expired, filtered(its_jobs, wanted).exists()
    )
    with database.transaction() as connection:
        return connection.scalar(query.limit(1)) is not None


def would_fail_again(job: JobSummary) -> bool:
    """Says whether a job's upload is at fault. Unlike an S3 object, an upload can't be replaced."""
    is_upload = any(each.filename is not None for each in job.inputs)
    return is_upload and job.error is not None and job.error.code in _FAULTS_OF_THE_FILE


def count_for_retry(
    database: Database, visible_owner: str | None, wanted: JobFilter
) -> Counter[str]:
    """Counts the matching jobs by whether they can be retried, or why not.

    The keys are RETRIABLE, UPLOAD_GONE, SAME_UPLOAD and BATCH_EXPIRED, or "paused" or "cancelled"
    if that is the status of the job's ingestion.
    """
    had_upload = JobRow.spec["inputs"][0]["filename"].as_string().is_not(None)
    verdict = case(
        (IngestionRow.status.in_(("paused", "cancelled")), IngestionRow.status),
        (IngestionRow.batch["expires_at"].as_float() < time.time(), BATCH_EXPIRED),
        (and_(~JobRow.holds_uploads, had_upload), UPLOAD_GONE),
        (and_(had_upload, JobRow.error_code.in_(_FAULTS_OF_THE_FILE)), SAME_UPLOAD),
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
