"""Every change of a job's state, each one guarded UPDATE. docs/architecture.md draws them."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    TextClause,
    and_,
    delete,
    func,
    insert,
    select,
    text,
    update,
)

from omnispool.errors import Code, OmnispoolError, Refusal, TransientFault
from omnispool.jobs.requirements import SUPPORTED_FOR_JOBS
from omnispool.queue.publisher import Lane, Ticket
from omnispool.runtime.metrics import JOBS_ENDED, JOBS_REQUEUED
from omnispool.schemas.jobs import UNFINISHED
from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Result
from omnispool.settings import Settings
from omnispool.store.database import Database, now
from omnispool.store.jobs.queries import (
    WITHOUT_RESULT,
    error_of,
    no_such_job,
    unfinished_of,
    visible,
)
from omnispool.store.jobs.turns import FIRST_JOBS_OF_A_LINE, WaitingLine
from omnispool.store.outbox import enqueue_webhook
from omnispool.store.stored_json import read_whole
from omnispool.store.tables import CheckpointRow, EventRow, IdempotencyRow, JobRow
from omnispool.text import redact, storable

JOB_ENDED_CHANNEL = "omnispool_job_ended"
MAX_BACKOFF_SECONDS = 300
_UNREADABLE_RETRY_SECONDS = 5

# Only leases that are a tenth used up are written, which spares those of most short jobs.
# A locked row is left for the next time: waiting for it could deadlock with a batch of commits.
_RENEW = text("""
    WITH held AS (
        SELECT id, lease FROM jobs
        JOIN unnest(CAST(:ids AS text[]), CAST(:numbers AS bigint[])) AS ours (id, lease)
            USING (id, lease)
        WHERE status = 'running'
    ), due AS (
        SELECT id FROM jobs JOIN held USING (id, lease)
        WHERE status = 'running'
            AND lease_expires_at - statement_timestamp() NOT BETWEEN 0.9 * :length AND :length
        FOR NO KEY UPDATE OF jobs SKIP LOCKED
    ), extended AS (
        UPDATE jobs SET lease_expires_at = statement_timestamp() + :length
        WHERE id = ANY(ARRAY(SELECT id FROM due))
    )
    SELECT id, lease FROM held
""")
_RUNNING = text("SELECT id, lease FROM jobs WHERE id = ANY(:ids) AND status = 'running'")
# Written out, since building it for each job would cost a worker more than running it. The attempt
# is charged now, because a job that kills its worker never gets to report it.
_CLAIM = """
    WITH started AS (
        UPDATE jobs SET
            status = 'running', lease = lease + 1, checked_lease = lease + 1,
            lease_expires_at = statement_timestamp() + :length, attempts = attempts + 1,
            worker = :worker, started_at = coalesce(started_at, statement_timestamp())
        WHERE id = ANY(ARRAY({chosen})) AND status = 'queued' AND NOT paused
            AND not_before <= statement_timestamp() AND requires <@ CAST(:supported AS text[])
        RETURNING id, lease, run, attempts, worker, spec, owner, queued_at, started_at,
            engine_deaths, suspected_windows
    ), events AS (
        INSERT INTO job_events (job_id, type, run, attempt, worker)
        SELECT id, 'started', run, attempts, worker FROM started
    )
    SELECT * FROM started ORDER BY queued_at, id
"""
_CLAIM_OF_LINE = text(_CLAIM.format(chosen=FIRST_JOBS_OF_A_LINE))


@dataclass(frozen=True)
class Lease:
    """Represents a worker's right to a job. Its number rises with every claim."""

    job_id: str
    number: int


@dataclass(frozen=True)
class Claim:
    """Holds what a worker needs to run a job that it has leased."""

    lease: Lease
    spec: JobSpec
    owner: str
    attempt: int
    engine_deaths: dict[str, int]  # for each window that was inside an engine when it died
    waited_seconds: float


def held(lease: Lease) -> ColumnElement[bool]:
    """Returns the fence: a condition that holds until the job ends or is taken from this lease."""
    return and_(JobRow.id == lease.job_id, JobRow.lease == lease.number, JobRow.status == "running")


def claim_first_of(
    database: Database, line: WaitingLine, count: int, worker: str, lease_seconds: float
) -> list[Claim]:
    """Takes up to this many of the line's oldest jobs that no other worker is claiming."""
    return _claim(database, _CLAIM_OF_LINE, line.first_jobs(count), worker, lease_seconds)


def _claim(
    database: Database,
    statement: TextClause,
    which: dict[str, Any],
    worker: str,
    lease_seconds: float,
) -> list[Claim]:
    length = timedelta(seconds=lease_seconds)
    parameters = which | {"worker": worker, "length": length, "supported": SUPPORTED_FOR_JOBS}
    while True:
        claims, unreadable = [], []
        with database.transaction() as connection:
            for row in connection.execute(statement, parameters).all():
                spec = read_whole(JobSpec, row.spec)
                if spec is None:
                    unreadable.append(row.id)
                    continue
                waited = (row.started_at - row.queued_at).total_seconds()
                # A new run sets the count to 0, which voids the windows that an earlier suspected.
                deaths = row.suspected_windows if row.engine_deaths else None
                lease = Lease(row.id, row.lease)
                claims.append(Claim(lease, spec, row.owner, row.attempts, deaths or {}, waited))
            if not unreadable:
                return claims
            connection.rollback()
        for job_id in unreadable:
            _leave_for_another_release(database, job_id)


def _leave_for_another_release(database: Database, job_id: str) -> None:
    """For what `requires` cannot name, such as a value above this release's limit."""
    later = {"not_before": now(_UNREADABLE_RETRY_SECONDS), "published_at": None}
    still_waiting = and_(JobRow.id == job_id, JobRow.status == "queued", ~JobRow.paused)
    with database.transaction() as connection:
        connection.execute(update(JobRow).where(still_waiting).values(later))


def renew(database: Database, leases: Collection[Lease], lease_seconds: float) -> set[Lease]:
    """Extends those of the leases that are a tenth used up, and returns those that are lost."""
    parameters = {
        "ids": [lease.job_id for lease in leases],
        "numbers": [lease.number for lease in leases],
        "length": timedelta(seconds=lease_seconds),
    }
    with database.transaction() as connection:
        return set(leases) - {Lease(*row) for row in connection.execute(_RENEW, parameters)}


def find_lost(database: Database, leases: Collection[Lease]) -> set[Lease]:
    """Returns those of the leases whose jobs have been cancelled or taken away."""
    with database.transaction() as connection:
        rows = connection.execute(_RUNNING, {"ids": [lease.job_id for lease in leases]})
        return set(leases) - {Lease(*row) for row in rows}


def succeed(database: Database, lease: Lease, result: Result) -> bool:
    """Commits the result, and says whether it is the job's. This is safe to repeat."""
    with database.transaction() as connection:
        if _succeed(connection, lease, result):
            return True
        done = select(JobRow.id).filter_by(id=lease.job_id, lease=lease.number, status="succeeded")
        return connection.execute(done).first() is not None


def succeed_together(database: Database, results: dict[Lease, Result]) -> set[Lease]:
    """Commits these in one transaction, and returns those that it did.

    It waits for no job's row, so the others are to be tried again with `succeed`.
    """
    rows = select(JobRow.id).where(JobRow.id.in_([lease.job_id for lease in results]))
    with database.transaction() as connection:
        locked = set(connection.scalars(rows.with_for_update(skip_locked=True, key_share=True)))
        return {
            lease
            for lease, result in results.items()
            if lease.job_id in locked and _succeed(connection, lease, result)
        }


def _succeed(connection: Connection, lease: Lease, result: Result) -> bool:
    values = {"result": result.model_dump(mode="json"), "media_seconds": result.duration}
    return _end(connection, held(lease), "succeeded", None, progress=1, **values)


def fail(database: Database, lease: Lease, error: OmnispoolError) -> None:
    """Ends the job with this error."""
    with database.transaction() as connection:
        _end(connection, held(lease), "failed", error)


def retry_later(
    database: Database, claim: Claim, error: OmnispoolError, settings: Settings
) -> None:
    """Queues the job again after a pause, or fails it if that was its last attempt."""
    with database.transaction() as connection:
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


def rescue_expired(database: Database, settings: Settings, limit: int = 200) -> int:
    """Takes back the jobs whose worker has gone silent, and returns their number."""
    # While Postgres was down no worker could renew, so each gets a lease's time to do so.
    settled = func.pg_postmaster_start_time() < now(-settings.lease_seconds)
    with database.transaction() as connection:
        expired = connection.execute(
            select(JobRow.id, JobRow.lease, JobRow.attempts, JobRow.worker)
            .where(JobRow.status == "running", JobRow.lease_expires_at < now(), settled)
            .limit(limit)
            .with_for_update(skip_locked=True)
        ).all()
        for job_id, number, attempt, worker in expired:
            error = TransientFault(
                Code.WORKER_LOST,
                f"Worker {worker} stopped answering while it ran the job. Check its log and "
                "whether it ran out of memory.",
            )
            _retry_or_fail(connection, Lease(job_id, number), attempt, error, settings)
    return len(expired)


def cancel(database: Database, job_id: str, scope: str | None) -> None:
    """Ends the job at once. Its worker soon finds that the lease is lost."""
    guard = and_(JobRow.id == job_id, visible(scope), JobRow.status.in_(UNFINISHED))
    with database.transaction() as connection:
        if not _end(connection, guard, "cancelled"):
            status = _status(connection, job_id, scope)
            if status != "cancelled":
                message = f"The job has already {status}, so it cannot be cancelled."
                raise Refusal(Code.WRONG_STATUS, message)


def cancel_all_of(connection: Connection, ingestion_id: str) -> None:
    """Cancels an ingestion's unfinished jobs."""
    for job_id in connection.scalars(select(JobRow.id).where(unfinished_of(ingestion_id))).all():
        _end(connection, and_(JobRow.id == job_id, JobRow.status.in_(UNFINISHED)), "cancelled")


def start_new_run(
    connection: Connection, job_id: str, scope: str | None, *, publishing: bool = True
) -> Ticket:
    """Queues a failed or cancelled job again, with no attempts used."""
    row = _change(
        connection,
        and_(JobRow.id == job_id, visible(scope), JobRow.status.in_(("failed", "cancelled"))),
        "queued",
        status="queued",
        run=JobRow.run + 1,
        attempts=0,
        engine_deaths=0,
        progress=0,
        paused=False,
        not_before=now(),
        queued_at=now(),
        published_at=now() if publishing else None,
        **dict.fromkeys(["worker", "started_at", "finished_at", "error_code", "error_message"]),
    )
    if row is None:
        status = _status(connection, job_id, scope)
        message = f"Only a failed or cancelled job can be retried; this one's status is {status}."
        raise Refusal(Code.WRONG_STATUS, message)
    if not row.holds_uploads and any("filename" in item for item in row.spec["inputs"]):
        message = "The job's upload has passed its retention and is gone. Submit it again."
        raise Refusal(Code.WRONG_STATUS, message)
    return Ticket(job_id, Lane(row.model, row.priority), row.published_at)


def erase(database: Database, job_ids: Sequence[str], *guards: ColumnElement[bool]) -> list[str]:
    """Removes jobs' rows and returns their ids. Their objects are the caller's to remove."""
    with database.transaction() as connection:
        # Keys first, in the order that a repeated submission takes its locks.
        doomed = select(JobRow.id).where(JobRow.id.in_(job_ids), *guards)
        connection.execute(delete(IdempotencyRow).where(IdempotencyRow.resource_id.in_(doomed)))
        erased = connection.scalars(
            delete(JobRow).where(JobRow.id.in_(job_ids), *guards).returning(JobRow.id)
        ).all()
        for job_id in erased:
            connection.execute(select(func.pg_notify(JOB_ENDED_CHANNEL, job_id)))
    return list(erased)


def _retry_or_fail(
    connection: Connection, lease: Lease, attempt: int, error: OmnispoolError, settings: Settings
) -> None:
    if attempt >= settings.max_attempts:
        last = TransientFault(error.code, f"{error.message} Gave up after {attempt} attempts.")
        _end(connection, held(lease), "failed", last)
        return
    # The jitter spreads out jobs that failed together.
    delay = settings.retry_seconds * 2 ** min(attempt - 1, 20) * random.uniform(1, 1.5)
    _requeue(connection, lease, error, not_before=now(min(delay, MAX_BACKOFF_SECONDS)))


def _requeue(connection: Connection, lease: Lease, reason: OmnispoolError, **values: Any) -> None:
    row = _change(
        connection,
        held(lease),
        "requeued",
        reason,
        status="queued",
        lease_expires_at=None,
        published_at=None,
        **values,
    )
    if row is not None:
        JOBS_REQUEUED.labels(row.model, reason.code).inc()


def _end(
    connection: Connection,
    guard: ColumnElement[bool],
    status: str,
    error: OmnispoolError | None = None,
    **values: Any,
) -> bool:
    row = _change(
        connection,
        guard,
        status,
        error,
        status=status,
        finished_at=now(),
        lease_expires_at=None,
        **error_columns(error),
        **values,
    )
    if row is None:
        return False
    if status != "succeeded":  # a worker's main process counts those for its job processes
        JOBS_ENDED.labels(row.model, status, row.error_code or "").inc()
    connection.execute(delete(CheckpointRow).where(CheckpointRow.job_id == row.id))
    if row.has_webhook:
        data = {"id": row.id, "run": row.run, "status": status, "error": error_of(row)}
        data["metadata"] = row.spec.get("metadata", {})
        enqueue_webhook(connection, "job", row, row.spec["webhook_url"], data)
    connection.execute(select(func.pg_notify(JOB_ENDED_CHANNEL, row.id)))
    return True


def _change(
    connection: Connection,
    guard: ColumnElement[bool],
    event: str,
    error: OmnispoolError | None = None,
    /,
    **values: Any,
) -> Row[Any] | None:
    statement = update(JobRow).where(guard).values(values).returning(*WITHOUT_RESULT)
    row = connection.execute(statement).first()
    if row is not None:
        connection.execute(
            insert(EventRow),
            {"job_id": row.id, "type": event, "run": row.run, "attempt": row.attempts}
            | {"worker": row.worker, **error_columns(error)},
        )
    return row


def error_columns(error: OmnispoolError | None) -> dict[str, Any]:
    """Returns an error's code and message as they are stored, without secrets."""
    return {
        "error_code": str(error.code) if error else None,
        "error_message": redact(storable(error.message[:4000])) if error else None,
    }


def _status(connection: Connection, job_id: str, scope: str | None) -> str:
    status = connection.scalar(select(JobRow.status).where(JobRow.id == job_id, visible(scope)))
    if status is None:
        raise no_such_job(job_id)
    return status
