"""The changes of a job's state after its claim, each one guarded UPDATE.

docs/architecture.md draws them.
"""

import random
from typing import Any

from sqlalchemy import Connection, Row, and_, exists, func, select
from sqlalchemy.orm import aliased

from omnispool.errors import Code, OmnispoolError, Outage, Refusal, TransientFault
from omnispool.runtime.metrics import JOBS_REQUEUED
from omnispool.runtime.tracing import mark_failed, start_attempt
from omnispool.schemas.results import Result
from omnispool.settings import Settings
from omnispool.store.database import Database, now
from omnispool.store.jobs import leases
from omnispool.store.jobs.leases import Claim, Lease
from omnispool.store.jobs.notifications import JOB_ADVANCED_CHANNEL, notify
from omnispool.store.jobs.queries import WITHOUT_RESULT, no_such_job, unfinished_of, visible
from omnispool.store.jobs.state_changes import change, end, lock_job, lock_parent, unfinished
from omnispool.store.search import index as search_index
from omnispool.store.tables import EventRow, JobRow

MAX_BACKOFF_SECONDS = 300
_RESCUED_AT_ONCE = 200


def succeed(database: Database, lease: Lease, result: Result) -> bool:
    """Commits the result, and says whether it is the job's. This is safe to repeat."""
    parts = search_index.parts_of(result.segments)
    with database.transaction() as connection:
        if _succeed(connection, lease, result):
            search_index.add_parts(connection, {lease.job_id: parts})
            return True
        done = select(JobRow.id).filter_by(id=lease.job_id, lease=lease.number, status="succeeded")
        return connection.execute(done).first() is not None


def succeed_together(database: Database, results: dict[Lease, Result]) -> set[Lease]:
    """Commits these in one transaction, and returns those that it did.

    It waits for no job's row, so the others are to be tried again with `succeed`.
    """
    rows = select(JobRow.id).where(JobRow.id.in_([lease.job_id for lease in results]))
    parts = {lease: search_index.parts_of(result.segments) for lease, result in results.items()}
    with database.transaction() as connection:
        locked = set(connection.scalars(rows.with_for_update(skip_locked=True, key_share=True)))
        done = {
            lease
            for lease, result in results.items()
            if lease.job_id in locked and _succeed(connection, lease, result)
        }
        search_index.add_parts(connection, {lease.job_id: parts[lease] for lease in done})
    return done


def _succeed(connection: Connection, lease: Lease, result: Result) -> bool:
    values = {"result": result.model_dump(mode="json"), "media_seconds": result.duration}
    return end(connection, leases.held(lease), "succeeded", None, progress=1, **values)


def fail(database: Database, lease: Lease, error: OmnispoolError) -> None:
    """Ends the job with this error. A step's failure ends its job too, unless it is a question."""
    with database.transaction() as connection:
        lock_parent(connection, lease)
        end(connection, leases.held(lease), "failed", error)


def retry_later(
    database: Database, claim: Claim, error: OmnispoolError, settings: Settings
) -> None:
    """Queues the job again after a pause, or fails it if that was its last attempt."""
    with database.transaction() as connection:
        lock_parent(connection, claim.lease)
        _retry_or_fail(connection, claim.lease, claim.attempt, error, settings)


def hand_back(
    database: Database,
    lease: Lease,
    reason: OmnispoolError,
    *,
    engine_deaths: dict[str, int] | None = None,
) -> None:
    """Queues the job again without charging the attempt."""
    values: dict[str, Any] = {"attempts": JobRow.attempts - 1}
    if engine_deaths:
        values |= {"suspected_windows": engine_deaths, "engine_deaths": max(engine_deaths.values())}
    with database.transaction() as connection:
        _requeue(connection, lease, reason, **values)


def postpone(database: Database, lease: Lease, reason: OmnispoolError, settings: Settings) -> None:
    """Queues the job again, uncharged, after a pause that grows with each of its claims."""
    due_at = now(_backoff_seconds(lease.number, settings))
    with database.transaction() as connection:
        _requeue(connection, lease, reason, attempts=JobRow.attempts - 1, not_before=due_at)


def rescue_expired(database: Database, settings: Settings) -> int:
    """Takes back the jobs whose worker has gone silent, and returns their number."""
    # While Postgres was down no worker could renew, so each gets a lease's time to do so.
    settled = func.pg_postmaster_start_time() < now(-settings.lease_seconds)
    with database.transaction() as connection:
        expired = connection.execute(
            select(JobRow.id, JobRow.lease, JobRow.attempts, JobRow.worker, JobRow.parent_id)
            .where(JobRow.status == "running", JobRow.lease_expires_at < now(), settled)
            .limit(_RESCUED_AT_ONCE)
            .with_for_update(skip_locked=True, key_share=True)
        ).all()
        for job_id, number, attempt, worker, parent_id in expired:
            # The step is locked already, so waiting for its parent could deadlock.
            if parent_id and not lock_job(connection, parent_id, wait=False):
                continue
            error = TransientFault(
                Code.WORKER_LOST,
                f"Worker {worker} stopped answering while it ran the job. Check its log and "
                "whether it ran out of memory.",
            )
            _report_lost_attempt(connection, Lease(job_id, number, parent_id), error)
            _retry_or_fail(connection, Lease(job_id, number), attempt, error, settings)
    return len(expired)


def _report_lost_attempt(connection: Connection, lease: Lease, error: OmnispoolError) -> None:
    """Sends the span that the attempt's worker did not live to send."""
    job = connection.execute(select(*WITHOUT_RESULT).filter_by(id=lease.job_id)).one()
    if job.trace is None:
        return
    its_events = (EventRow.job_id == lease.user_job_id, EventRow.step == job.step_number)
    claimed_at = connection.scalar(select(func.max(EventRow.at)).where(*its_events))
    start_ns = int(claimed_at.timestamp() * 1e9) if claimed_at else None
    facts = {"job_id": lease.user_job_id, "attempt": job.attempts, "step": job.step_number}
    span = start_attempt(job.trace, str(lease), start_ns, worker=job.worker, **facts)
    mark_failed(span, error)
    span.end()


def requeue_abandoned(database: Database) -> None:
    """Queues the jobs that wait for steps of which none is left.

    A question that has used up its attempts leaves one, with no worker to take the job on.
    """
    step = aliased(JobRow)
    has_work = exists().where(step.parent_id == JobRow.id, step.finished_at.is_(None))
    waiting = select(JobRow.id, JobRow.lease).where(JobRow.steps_left.is_not(None), ~has_work)
    reason = Outage("Its last step has ended, and a worker is to finish it.")
    with database.transaction() as connection:
        for row in connection.execute(waiting.filter_by(status="running")).all():
            _requeue(connection, Lease(*row), reason, attempts=JobRow.attempts - 1, steps_left=None)


def cancel(database: Database, job_id: str, visible_owner: str | None) -> None:
    """Ends the job at once. Its worker soon finds that the lease is lost."""
    guard = and_(unfinished(job_id), visible(visible_owner))
    with database.transaction() as connection:
        if not end(connection, guard, "cancelled"):
            status = _status(connection, job_id, visible_owner)
            if status != "cancelled":
                message = f"The job has already {status}, so it cannot be cancelled."
                raise Refusal(Code.WRONG_STATUS, message)


def cancel_all_of(connection: Connection, ingestion_id: str) -> None:
    """Cancels an ingestion's unfinished jobs."""
    for job_id in connection.scalars(select(JobRow.id).where(unfinished_of(ingestion_id))).all():
        end(connection, unfinished(job_id), "cancelled")


def start_new_run(
    connection: Connection, job_id: str, visible_owner: str | None, **changes: Any
) -> Row[Any]:
    """Queues a failed or cancelled job again, with no attempts used, and returns its row."""
    forgotten = ["worker", "started_at", "finished_at", "error_code", "error_message"]
    row = change(
        connection,
        and_(
            JobRow.id == job_id, visible(visible_owner), JobRow.status.in_(("failed", "cancelled"))
        ),
        "queued",
        status="queued",
        run=JobRow.run + 1,
        attempts=0,
        engine_deaths=0,
        steps_left=None,
        progress=0,
        paused=False,
        not_before=now(),
        queued_at=now(),
        **dict.fromkeys(forgotten) | {"published_at": now()} | changes,
    )
    if row is None:
        status = _status(connection, job_id, visible_owner)
        message = f"Only a failed or cancelled job can be retried; this one's status is {status}."
        raise Refusal(Code.WRONG_STATUS, message)
    if not row.holds_uploads and any("filename" in item for item in row.spec["inputs"]):
        message = "The job's upload is gone, as after its retention. Submit it again."
        raise Refusal(Code.WRONG_STATUS, message)
    return row


def _retry_or_fail(
    connection: Connection, lease: Lease, attempt: int, error: OmnispoolError, settings: Settings
) -> None:
    if attempt >= settings.max_attempts:
        last = TransientFault(error.code, f"{error.message} Gave up after {attempt} attempts.")
        end(connection, leases.held(lease), "failed", last)
        return
    _requeue(connection, lease, error, not_before=now(_backoff_seconds(attempt, settings)))


def _backoff_seconds(tries: int, settings: Settings) -> float:
    # The jitter spreads out jobs that failed together.
    delay = settings.retry_seconds * 2.0 ** min(tries - 1, 20) * random.uniform(1, 1.5)
    return min(delay, MAX_BACKOFF_SECONDS)


def _requeue(connection: Connection, lease: Lease, reason: OmnispoolError, **values: Any) -> None:
    row = change(
        connection,
        leases.held(lease),
        "requeued",
        reason,
        status="queued",
        lease_expires_at=None,
        published_at=None,
        **values,
    )
    if row is not None:
        JOBS_REQUEUED.labels(row.model, reason.code).inc()
        notify(connection, JOB_ADVANCED_CHANNEL, row.id)


def _status(connection: Connection, job_id: str, visible_owner: str | None) -> str:
    status = connection.scalar(
        select(JobRow.status).where(JobRow.id == job_id, visible(visible_owner))
    )
    if status is None:
        raise no_such_job(job_id)
    return status
