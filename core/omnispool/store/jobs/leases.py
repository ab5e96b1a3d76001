"""Claiming steps and keeping their leases."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, TextClause, and_, text

from omnispool.schemas.requests import JobSpec
from omnispool.store.database import Database
from omnispool.store.jobs.notifications import JOB_ADVANCED_CHANNEL
from omnispool.store.jobs.turns import FIRST_STEPS_OF_A_LINE, IS_DUE, StepKind, WaitingLine
from omnispool.store.tables import MAIN_STEP, StepRow

# A lease is extended only once a tenth of it has passed, so most short steps are never renewed.
# A locked row is left for the next renewal: waiting for it could deadlock with `succeed_together`.
_RENEW = text("""
    WITH held AS (
        SELECT id, lease FROM steps
        JOIN unnest(CAST(:ids AS bigint[]), CAST(:numbers AS bigint[])) AS ours (id, lease)
            USING (id, lease)
        WHERE status = 'running'
    ), due AS (
        SELECT id FROM steps JOIN held USING (id, lease)
        WHERE status = 'running'
            AND lease_expires_at - statement_timestamp() NOT BETWEEN 0.9 * :length AND :length
        FOR NO KEY UPDATE OF steps SKIP LOCKED
    ), extended AS (
        UPDATE steps SET lease_expires_at = statement_timestamp() + :length
        WHERE id = ANY(ARRAY(SELECT id FROM due))
    )
    SELECT id, lease FROM held
""")
_RUNNING = text("SELECT id, lease FROM steps WHERE id = ANY(:ids) AND status = 'running'")


def _claim_statement(which_steps: str, event_of_main_step: str) -> TextClause:
    """Returns the one statement that leases due steps, starts their jobs and records the events.

    It skips rows that are locked, so it cannot deadlock, though it locks a step before its job.
    The attempt is counted at the claim, because a step that kills its worker cannot report it.
    """
    return text(f"""
        WITH chosen AS (
            SELECT id, job_id, number FROM steps WHERE {IS_DUE} AND {which_steps}
            FOR NO KEY UPDATE SKIP LOCKED
        ), locked_jobs AS (
            SELECT id FROM jobs WHERE id = ANY(ARRAY(SELECT job_id FROM chosen WHERE number = 0))
            FOR NO KEY UPDATE SKIP LOCKED
        ), claimed AS (
            UPDATE steps SET
                status = 'running', lease = lease + 1, attempts = attempts + 1, worker = :worker,
                lease_expires_at = statement_timestamp() + :length
            WHERE id = ANY(ARRAY(
                SELECT id FROM chosen WHERE number > 0 OR job_id IN (SELECT id FROM locked_jobs)
            ))
            RETURNING *
        ), started AS (
            UPDATE jobs SET
                status = 'running', started_at = coalesce(started_at, statement_timestamp()),
                (attempts, last_lease) = (
                    SELECT attempts, lease FROM claimed WHERE job_id = jobs.id AND number = 0
                )
            WHERE id = ANY(ARRAY(SELECT job_id FROM claimed WHERE number = 0))
        ), events AS (
            INSERT INTO job_events (job_id, type, step, run, attempt, worker)
            SELECT job_id, CASE number WHEN 0 THEN '{event_of_main_step}' ELSE 'step_started' END,
                nullif(number, 0), run, attempts, worker
            FROM claimed ORDER BY queued_at, id
        )
        SELECT claimed.*, job.*,
            statement_timestamp() - created_at AS age,
            statement_timestamp() - greatest(queued_at, not_before) AS due_for,
            pg_notify(:channel, job_id)
        FROM claimed, LATERAL (
            SELECT spec, trace, coalesce(started_at, statement_timestamp()) - queued_at AS waited
            FROM jobs WHERE id = claimed.job_id LIMIT 1
        ) AS job
        ORDER BY queued_at, id
    """)


_CLAIM_FROM_A_LINE = _claim_statement(FIRST_STEPS_OF_A_LINE, "started")
_CLAIM_JOIN_STEP = _claim_statement("job_id = :job_id AND number = 0", "joining")


@dataclass(frozen=True)
class Lease:
    """A worker's right to a step. Its number rises with every claim of that step."""

    job_id: str
    number: int
    step_id: int
    step_number: int = MAIN_STEP

    def __str__(self) -> str:
        return f"{self.job_id}/{self.step_id}/{self.number}"

    @property
    def is_of_main_step(self) -> bool:
        return self.step_number == MAIN_STEP


@dataclass(frozen=True)
class Claim:
    """What a worker needs to run a step that it has leased."""

    lease: Lease
    spec: JobSpec
    owner: str
    kind: StepKind = "whole"
    input: dict[str, Any] = field(default_factory=dict)
    worker: str = ""
    run: int = 1
    attempt: int = 1
    # For each window, how many times an engine has died while processing it.
    engine_deaths: dict[str, int] = field(default_factory=dict)
    # The W3C trace headers of the span under which this attempt's own span is recorded.
    trace: dict[str, str] | None = None
    # How long the job waited, since it was submitted or retried, until a worker first claimed it.
    waited_seconds: float = 0
    # The time since the step was first queued. A retry of the job starts this again.
    age_seconds: float = 0
    # How long the step had been ready to start when it was claimed.
    due_seconds: float = 0

    @property
    def log_fields(self) -> dict[str, Any]:
        fields = {"job_id": self.lease.job_id, "attempt": self.attempt}
        return fields if self.lease.is_of_main_step else fields | {"step": self.lease.step_number}


def held(lease: Lease) -> ColumnElement[bool]:
    """Returns the fence: a condition that holds until the step ends or is taken from this lease."""
    return and_(
        StepRow.id == lease.step_id, StepRow.lease == lease.number, StepRow.status == "running"
    )


def claim_first_of(
    database: Database, line: WaitingLine, count: int, worker: str, lease_seconds: float
) -> list[Claim]:
    """Takes up to `count` of the line's oldest steps that no other worker is claiming."""
    with database.transaction() as connection:
        return _claim(
            connection, _CLAIM_FROM_A_LINE, worker, lease_seconds, count=count, **vars(line)
        )


def claim_join_step(
    connection: Connection, job_id: str, worker: str, lease_seconds: float
) -> Claim | None:
    """Claims the join step that this transaction has just queued for a locked job."""
    claims = _claim(connection, _CLAIM_JOIN_STEP, worker, lease_seconds, job_id=job_id)
    return claims[0] if claims else None


def _claim(
    connection: Connection, statement: TextClause, worker: str, lease_seconds: float, **which: Any
) -> list[Claim]:
    length = timedelta(seconds=lease_seconds)
    parameters = which | {"worker": worker, "length": length, "channel": JOB_ADVANCED_CHANNEL}
    return [
        Claim(
            Lease(row.job_id, row.lease, row.id, row.number),
            _spec_of_step(row),
            row.owner,
            row.kind,
            row.input or {},
            worker,
            row.run,
            row.attempts,
            row.engine_deaths or {},
            row.trace,
            waited_seconds=row.waited.total_seconds(),
            age_seconds=row.age.total_seconds(),
            due_seconds=row.due_for.total_seconds(),
        )
        for row in connection.execute(statement, parameters)
    ]


def _spec_of_step(step: Row[Any]) -> JobSpec:
    """Returns the job's request, with the step's own model if that differs.

    A step has its own model after it has moved to another one. Setting `model_was_named` treats
    that model as the user's choice, so that the step does not move again.
    """
    spec = JobSpec.model_validate(step.spec)
    if step.model != spec.hosted_model:
        spec.model, spec.model_was_named = step.model, True
    return spec


def renew(database: Database, leases: Collection[Lease], lease_seconds: float) -> set[Lease]:
    """Extends each lease that is at least a tenth used up. Returns the leases that are lost."""
    numbers, length = [lease.number for lease in leases], timedelta(seconds=lease_seconds)
    return _not_among(database, _RENEW, leases, numbers=numbers, length=length)


def find_lost(database: Database, leases: Collection[Lease]) -> set[Lease]:
    """Returns the leases whose steps have been cancelled or taken away."""
    return _not_among(database, _RUNNING, leases)


def _not_among(
    database: Database, query_of_held: TextClause, leases: Collection[Lease], **parameters: Any
) -> set[Lease]:
    parameters["ids"] = [lease.step_id for lease in leases]
    with database.transaction() as connection:
        still_held = {tuple(row) for row in connection.execute(query_of_held, parameters)}
    return {lease for lease in leases if (lease.step_id, lease.number) not in still_held}
