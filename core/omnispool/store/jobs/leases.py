"""Claiming jobs and keeping their leases."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Row, and_, text

from omnispool.schemas.requests import JobSpec
from omnispool.store.database import Database
from omnispool.store.jobs.notifications import JOB_ADVANCED_CHANNEL
from omnispool.store.jobs.turns import FIRST_JOBS_OF_A_LINE, WaitingLine
from omnispool.store.tables import JobRow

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
_CLAIM = text(f"""
    WITH started AS (
        UPDATE jobs SET
            status = 'running', lease = lease + 1,
            lease_expires_at = statement_timestamp() + :length, attempts = attempts + 1,
            worker = :worker, started_at = coalesce(started_at, statement_timestamp())
        WHERE id = ANY(ARRAY({FIRST_JOBS_OF_A_LINE})) AND status = 'queued' AND NOT paused
            AND not_before <= statement_timestamp()
        RETURNING id, lease, run, attempts, worker, spec, owner, queued_at, started_at,
            engine_deaths, suspected_windows, has_steps, parent_id, step_number, step, created_at,
            trace, greatest(queued_at, not_before) AS due_at
    ), events AS (
        INSERT INTO job_events (job_id, type, step, run, attempt, worker)
        SELECT coalesce(parent_id, id),
            CASE WHEN parent_id IS NULL THEN 'started' ELSE 'step_started' END,
            step_number, run, attempts, worker
        FROM started
    )
    SELECT *, statement_timestamp() - created_at AS age,
        statement_timestamp() - due_at AS due_for, pg_notify(:channel, id)
    FROM started ORDER BY queued_at, id
""")


@dataclass(frozen=True)
class Lease:
    """Represents a worker's right to a job or a step. Its number rises with every claim."""

    job_id: str
    number: int
    parent_id: str | None = field(default=None, compare=False)  # only a step has one

    def __str__(self) -> str:
        return f"{self.job_id}/{self.number}"

    @property
    def user_job_id(self) -> str:
        """Gives the id of the job that the user made."""
        return self.parent_id or self.job_id


@dataclass(frozen=True)
class Claim:
    """Holds what a worker needs to run a job that it has leased."""

    lease: Lease
    spec: JobSpec
    owner: str
    attempt: int
    engine_deaths: dict[str, int]  # for each window that was inside an engine when it died
    waited_seconds: float
    worker: str = ""
    run: int = 1
    has_steps: bool = False  # an earlier attempt has split it
    step: dict[str, Any] | None = None  # a step's instructions
    step_age_seconds: float = 0  # since it was first queued in this run
    step_number: int | None = None
    trace: dict[str, str] | None = None  # the headers of the span that its spans descend from
    due_seconds: float = 0  # how long it had been ready to start

    @property
    def log_fields(self) -> dict[str, Any]:
        """Gives what each line of the log says about this work."""
        fields = {"job_id": self.lease.user_job_id, "attempt": self.attempt}
        return fields | {"step": self.step_number} if self.step else fields


def is_question(instructions: dict[str, Any] | None) -> bool:
    """Says whether these are of a step that asks a question, whose failure its job survives."""
    return "question" in (instructions or {})


def claim_of(row: Row[Any], spec: JobSpec) -> Claim:
    """Returns the claim of a row that has just been given a lease."""
    return Claim(
        Lease(row.id, row.lease, row.parent_id),
        spec,
        row.owner,
        row.attempts,
        # A new run sets the count to 0, which voids the windows that an earlier suspected.
        engine_deaths=(row.suspected_windows if row.engine_deaths else None) or {},
        waited_seconds=(row.started_at - row.queued_at).total_seconds(),
        worker=row.worker,
        run=row.run,
        has_steps=row.has_steps,
        step=row.step,
        step_number=row.step_number,
        step_age_seconds=row.age.total_seconds() if row.step else 0,
        trace=row.trace,
        due_seconds=getattr(row, "due_for", timedelta()).total_seconds(),
    )


def held(lease: Lease) -> ColumnElement[bool]:
    """Returns the fence: a condition that holds until the job ends or is taken from this lease."""
    return and_(JobRow.id == lease.job_id, JobRow.lease == lease.number, JobRow.status == "running")


def claim_first_of(
    database: Database, line: WaitingLine, count: int, worker: str, lease_seconds: float
) -> list[Claim]:
    """Takes up to this many of the line's oldest jobs that no other worker is claiming."""
    lease = {"worker": worker, "length": timedelta(seconds=lease_seconds)}
    parameters = line.first_jobs(count) | lease | {"channel": JOB_ADVANCED_CHANNEL}
    with database.transaction() as connection:
        rows = connection.execute(_CLAIM, parameters).all()
    return [claim_of(row, JobSpec.model_validate(row.spec)) for row in rows]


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
