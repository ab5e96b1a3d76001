"""The changes of a job's or a step's state after the claim, each one guarded UPDATE.

docs/architecture.md draws them.
"""

import random
from typing import Any

from sqlalchemy import Connection, Row, and_, func, select, update

from omnispool.errors import Code, OmnispoolError, Refusal, TransientFault
from omnispool.runtime.metrics import JOBS_REQUEUED
from omnispool.runtime.tracing import mark_failed, start_attempt
from omnispool.schemas.results import Result
from omnispool.settings import Settings
from omnispool.store.database import Database, now
from omnispool.store.jobs.leases import Claim, Lease
from omnispool.store.jobs.notifications import JOB_ADVANCED_CHANNEL, notify
from omnispool.store.jobs.queries import no_such_job, unfinished_of, visible
from omnispool.store.jobs.state_changes import (
    change_job,
    change_step,
    end_job,
    job_held_by,
    lock_job,
    queue_main_steps,
    unfinished,
)
from omnispool.store.jobs.steps import end_child, has_earlier_work
from omnispool.store.search import index as search_index
from omnispool.store.tables import MAIN_STEP, EventRow, JobRow, StepRow

MAX_BACKOFF_SECONDS = 300
# A step that is requeued because of an outage waits this long, so that workers do not claim and
# requeue it in a tight loop.
_HAND_BACK_PAUSE_SECONDS = 0.25
_RESCUED_AT_ONCE = 200


def succeed(database: Database, lease: Lease, result: Result) -> bool:
    """Commits a main step's result. Returns whether the job has succeeded under this lease.

    It is safe to repeat.
    """
    parts = search_index.parts_of_results(database, {lease.job_id: result})
    with database.transaction() as connection:
        lock_job(connection, lease.job_id)
        if _succeed(connection, lease, result):
            search_index.add_parts(connection, parts)
            return True
        done = select(JobRow.id).filter_by(id=lease.job_id, last_lease=lease.number)
        return connection.execute(done.filter_by(status="succeeded")).first() is not None


def succeed_together(database: Database, results: dict[Lease, Result]) -> set[Lease]:
    """Commits several results in one transaction, and returns the leases of those it committed.

    Jobs whose rows are locked are skipped, so the caller should try the rest with `succeed`.
    """
    rows = select(JobRow.id).where(JobRow.id.in_([lease.job_id for lease in results]))
    by_job = {lease.job_id: result for lease, result in results.items()}
    parts = search_index.parts_of_results(database, by_job)
    with database.transaction() as connection:
        locked = set(connection.scalars(rows.with_for_update(skip_locked=True, key_share=True)))
        done = {
            lease
            for lease, result in results.items()
            if lease.job_id in locked and _succeed(connection, lease, result)
        }
        search_index.add_parts(connection, {lease.job_id: parts[lease.job_id] for lease in done})
    return done


def _succeed(connection: Connection, lease: Lease, result: Result) -> bool:
    values: dict[str, Any] = {
        "result": result.model_dump(mode="json"),
        "media_seconds": result.duration,
    }
    values["model"] = result.model or JobRow.model  # usage is counted under the job's `model`
    return end_job(connection, job_held_by(lease), "succeeded", None, progress=1, **values)


def fail(database: Database, lease: Lease, error: OmnispoolError) -> None:
    """Fails the step with this error, and its job too unless it is a question or an embedding."""
    with database.transaction() as connection:
        lock_job(connection, lease.job_id)
        _fail(connection, lease, error)


def retry_later(
    database: Database, claim: Claim, error: OmnispoolError, settings: Settings
) -> None:
    """Queues the step again after a pause, or fails it if that was its last attempt."""
    with database.transaction() as connection:
        lock_job(connection, claim.lease.job_id)
        _retry_or_fail(connection, claim.lease, claim.attempt, error, settings)


def hand_back(
    database: Database,
    lease: Lease,
    reason: OmnispoolError,
    pause_seconds: float = _HAND_BACK_PAUSE_SECONDS,
    *,
    engine_deaths: dict[str, int] | None = None,
) -> None:
    """Queues the step again. The claim that is given up does not count as an attempt."""
    values: dict[str, Any] = {"attempts": StepRow.attempts - 1}
    if engine_deaths:
        values["engine_deaths"] = engine_deaths
    with database.transaction() as connection:
        lock_job(connection, lease.job_id)
        _requeue(connection, lease, reason, pause_seconds, **values)


def move(database: Database, lease: Lease, model: str, reason: OmnispoolError) -> None:
    """Queues the step again for another model, without counting an attempt.

    Moving the main step changes the job's model too, so a retry of the job uses the new model.
    """
    with database.transaction() as connection:
        lock_job(connection, lease.job_id)
        if lease.is_of_main_step:
            connection.execute(update(JobRow).where(job_held_by(lease)).values(model=model))
        _requeue(connection, lease, reason, 0, model=model, attempts=StepRow.attempts - 1)


def postpone(database: Database, lease: Lease, reason: OmnispoolError, settings: Settings) -> None:
    """Hands the step back, for a pause that grows with each of its claims."""
    hand_back(database, lease, reason, _backoff_seconds(lease.number, settings))


def rescue_expired(database: Database, settings: Settings) -> int:
    """Takes back the steps whose worker has gone silent, and returns their number."""
    # Workers cannot renew leases while Postgres is down. So rescue nothing until Postgres has been
    # up for the length of one lease.
    settled = func.pg_postmaster_start_time() < now(-settings.lease_seconds)
    rescued = 0
    with database.transaction() as connection:
        for step in connection.execute(
            select(StepRow)
            .where(StepRow.status == "running", StepRow.lease_expires_at < now(), settled)
            .limit(_RESCUED_AT_ONCE)
            .with_for_update(skip_locked=True, key_share=True)
        ).all():
            # Other transactions lock the job before its step, so waiting here could deadlock.
            if not lock_job(connection, step.job_id, wait=False):
                continue
            error = TransientFault(
                Code.WORKER_LOST,
                f"Worker {step.worker} stopped answering while it ran the job. Check its log and "
                "whether it ran out of memory.",
            )
            lease = Lease(step.job_id, step.lease, step.id, step.number)
            _report_lost_attempt(connection, lease, step, error)
            _retry_or_fail(connection, lease, step.attempts, error, settings)
            rescued += 1
    return rescued


def _report_lost_attempt(
    connection: Connection, lease: Lease, step: Row[Any], error: OmnispoolError
) -> None:
    """Exports the attempt's tracing span as failed, since its worker died before doing so."""
    trace = connection.scalar(select(JobRow.trace).filter_by(id=lease.job_id))
    if trace is None:
        return
    number = None if lease.is_of_main_step else lease.step_number
    its_events = select(func.max(EventRow.at)).filter_by(job_id=lease.job_id, step=number)
    claimed_at = connection.scalar(its_events)
    start_ns = int(claimed_at.timestamp() * 1e9) if claimed_at else None
    facts = {"job_id": lease.job_id, "attempt": step.attempts, "step": number}
    span = start_attempt(trace, str(lease), start_ns, worker=step.worker, **facts)
    mark_failed(span, error)
    span.end()


def cancel(database: Database, job_id: str, visible_owner: str | None) -> None:
    """Ends the job at once. Its worker soon finds that the lease is lost."""
    guard = and_(unfinished(job_id), visible(visible_owner))
    with database.transaction() as connection:
        if not end_job(connection, guard, "cancelled"):
            status = _status(connection, job_id, visible_owner)
            if status != "cancelled":
                message = f"The job has already {status}, so it cannot be cancelled."
                raise Refusal(Code.WRONG_STATUS, message)


def cancel_all_of(connection: Connection, ingestion_id: str) -> None:
    for job_id in connection.scalars(select(JobRow.id).where(unfinished_of(ingestion_id))).all():
        end_job(connection, unfinished(job_id), "cancelled")


def pause_all_of(connection: Connection, ingestion_id: str, paused: bool) -> None:
    """Keeps workers from claiming an ingestion's queued jobs, or lets them again."""
    its_jobs = select(JobRow.id).where(unfinished_of(ingestion_id), JobRow.status == "queued")
    main_steps = update(StepRow).filter_by(number=MAIN_STEP, status="queued")
    # On resuming, move `queued_at` and `not_before` forward, so that the time spent paused counts
    # neither as the job's latency nor as time in the queue.
    if not paused:
        connection.execute(
            update(JobRow)
            .where(JobRow.id.in_(its_jobs), JobRow.id == StepRow.job_id, StepRow.paused)
            .values(queued_at=JobRow.queued_at + (now() - StepRow.not_before))
        )
    connection.execute(
        main_steps.where(StepRow.job_id.in_(its_jobs)).values(paused=paused, not_before=now())
    )


def start_new_run(
    connection: Connection, job_id: str, visible_owner: str | None, **changes: Any
) -> Row[Any]:
    """Queues a failed or cancelled job again, with no attempts used, and returns its row."""
    forgotten = ["started_at", "finished_at", "error_code", "error_message"]
    row = change_job(
        connection,
        and_(
            JobRow.id == job_id, visible(visible_owner), JobRow.status.in_(("failed", "cancelled"))
        ),
        "queued",
        status="queued",
        run=JobRow.run + 1,
        attempts=0,
        progress=0,
        queued_at=now(),
        **dict.fromkeys(forgotten) | changes,
    )
    if row is None:
        status = _status(connection, job_id, visible_owner)
        message = f"Only a failed or cancelled job can be retried; this one's status is {status}."
        raise Refusal(Code.WRONG_STATUS, message)
    if not row.holds_uploads and any("filename" in item for item in row.spec["inputs"]):
        message = "The job's upload is gone, as after its retention. Submit it again."
        raise Refusal(Code.WRONG_STATUS, message)
    kind = "join" if has_earlier_work(connection, job_id) else "whole"
    queue_main_steps(connection, [job_id], kind)
    return row


def _retry_or_fail(
    connection: Connection, lease: Lease, attempt: int, error: OmnispoolError, settings: Settings
) -> None:
    if attempt >= settings.max_attempts:
        last = TransientFault(error.code, f"{error.message} Gave up after {attempt} attempts.")
        _fail(connection, lease, last)
    else:
        _requeue(connection, lease, error, _backoff_seconds(attempt, settings))


def _fail(connection: Connection, lease: Lease, error: OmnispoolError) -> None:
    if lease.is_of_main_step:
        end_job(connection, job_held_by(lease), "failed", error)
    else:
        end_child(connection, lease, error)


def _backoff_seconds(tries: int, settings: Settings) -> float:
    # The jitter spreads out jobs that failed together.
    delay = settings.retry_seconds * 2.0 ** min(tries - 1, 20) * random.uniform(1, 1.5)
    return min(delay, MAX_BACKOFF_SECONDS)


def _requeue(
    connection: Connection,
    lease: Lease,
    reason: OmnispoolError,
    pause_seconds: float,
    **values: Any,
) -> None:
    values |= {"status": "queued", "lease_expires_at": None, "not_before": now(pause_seconds)}
    step = change_step(connection, lease, "requeued", reason, **values)
    if step is None:
        return
    JOBS_REQUEUED.labels(step.model, reason.code).inc()
    if lease.is_of_main_step:
        job = update(JobRow).filter_by(id=lease.job_id)
        connection.execute(job.values(status="queued", attempts=step.attempts))
        notify(connection, JOB_ADVANCED_CHANNEL, lease.job_id)


def _status(connection: Connection, job_id: str, visible_owner: str | None) -> str:
    status = connection.scalar(
        select(JobRow.status).where(JobRow.id == job_id, visible(visible_owner))
    )
    if status is None:
        raise no_such_job(job_id)
    return status
