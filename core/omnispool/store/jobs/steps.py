"""A job that is made of steps: child rows of `jobs`, which are claimed and retried as jobs are.

The job's own attempt adds the steps, and then waits without a worker. Whoever finishes the last
step takes the job's lease, and makes the result from the steps' outcomes.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, Text, and_, cast, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, OmnispoolError, PermanentFault
from omnispool.ids import new_id
from omnispool.queue.publisher import Lane, Ticket
from omnispool.store.database import NEVER_SECONDS, Database, now
from omnispool.store.jobs import leases
from omnispool.store.jobs.leases import Claim, Lease, is_question
from omnispool.store.jobs.queries import WITHOUT_RESULT
from omnispool.store.jobs.segments import withdraw_segments
from omnispool.store.jobs.state_changes import change, end, lock_parent
from omnispool.store.tables import CheckpointRow, JobRow
from omnispool.store.workers import SILENT_AFTER_SECONDS

_MOST_COUNTED = 1000
# Step 0 is a job's finished transcript. A job that has one waits only for a text model.
_DEMAND = text(f"""
    SELECT
        (
            SELECT count(*) FROM workers WHERE model = :model AND state = 'ready'
                AND seen_at > statement_timestamp() - interval '{SILENT_AFTER_SECONDS} s'
        ),
        (
            SELECT count(*) FROM (
                SELECT FROM jobs
                WHERE status = 'queued' AND model = :model AND priority = ANY(:priorities)
                    AND published_at IS NOT NULL AND NOT paused AND parent_id IS NULL
                LIMIT {_MOST_COUNTED}
            ) AS queued
        ) + (
            SELECT count(*) FROM jobs
            WHERE steps_left IS NOT NULL AND model = :model AND priority = ANY(:priorities)
                AND NOT EXISTS (
                    SELECT FROM jobs AS step WHERE step.parent_id = jobs.id AND step.step_number = 0
                )
        )
""")


@dataclass(frozen=True)
class Step:
    """Says what one of a job's steps is to do, and which of the job's runs last took it up."""

    number: int
    instructions: dict[str, Any]
    run: int


@dataclass(frozen=True)
class Demand:
    """Says how many workers a model has, and how many jobs wait for them or for their stretches."""

    workers: int
    jobs: int


def find_demand(database: Database, model: str, priorities: list[str]) -> Demand:
    """Returns the demand for a model from jobs of these priorities."""
    with database.transaction() as connection:
        row = connection.execute(_DEMAND, {"model": model, "priorities": priorities}).one()
    return Demand(*row)


def lock_if_held(connection: Connection, lease: Lease) -> Any:
    """Locks and returns the job's row, or returns None if the lease is lost."""
    query = select(*WITHOUT_RESULT).where(leases.held(lease)).with_for_update(key_share=True)
    return connection.execute(query).first()


def add_step(
    database: Database,
    lease: Lease,
    number: int,
    instructions: dict[str, Any],
    share: float,
    behind_seconds: float,
    expected_seconds: float | None = None,  # of the whole job
) -> list[Ticket]:
    """Queues a step that does this share of the job's work, unless the lease is lost.

    It takes its turn as if it had come `behind_seconds` after the job, so that the early steps of
    another job pass the late ones of a long job.
    """
    with database.transaction() as connection:
        job = lock_if_held(connection, lease)
        if job is None:
            return []
        if number == 1:
            change(connection, leases.held(lease), "split", has_steps=True)
        if expected_seconds:
            connection.execute(
                update(JobRow).filter_by(id=job.id).values(expected_seconds=expected_seconds)
            )
        turn = {"queued_at": job.queued_at + timedelta(seconds=behind_seconds)}
        return [insert_step(connection, job, number, instructions, share, **turn)]


def insert_step(
    connection: Connection,
    job: Row[Any],
    number: int,
    instructions: dict[str, Any],
    share: float,
    **changes: Any,
) -> Ticket:
    """Adds a queued step to a locked job. `changes` are columns that differ from the usual."""
    inherited = ("owner", "model", "priority", "spec", "run", "queued_at", "trace")
    values: dict[str, Any] = {name: getattr(job, name) for name in inherited} | {
        "id": new_id("step"),
        "parent_id": job.id,
        "is_step": True,
        "step_number": number,
        "step": instructions,
        "step_share": share,
        "published_at": now(),
        "labels": {},
        "uri_digests": [],
        "input_names": "",
        "has_webhook": False,
        "holds_uploads": False,
    }
    step = insert(JobRow).values(values | changes)
    added = connection.execute(step.returning(JobRow.id, JobRow.model)).one()
    return Ticket(added.id, Lane(added.model, job.priority))


def load_steps(database: Database, job_id: str) -> list[Step]:
    """Returns the job's steps in order."""
    query = select(JobRow.step_number, JobRow.step, JobRow.run).filter_by(parent_id=job_id)
    with database.transaction() as connection:
        rows = connection.execute(query.order_by(JobRow.step_number))
        return [Step(row.step_number, row.step, row.run) for row in rows]


def load_outcome(database: Database, job_id: str, number: int) -> str | None:
    """Returns what came of a step as JSON text, or None if it has not succeeded."""
    query = select(cast(JobRow.result, Text)).filter_by(parent_id=job_id, step_number=number)
    with database.transaction() as connection:
        outcome: str | None = connection.scalar(query)
    return outcome


def discard_steps(database: Database, lease: Lease) -> None:
    """Drops all that earlier runs did, for a job that must begin again."""
    with database.transaction() as connection:
        if lock_if_held(connection, lease):
            connection.execute(delete(JobRow).filter_by(parent_id=lease.job_id))
            connection.execute(delete(CheckpointRow).filter_by(job_id=lease.job_id))
            whole = {"progress": 0, "has_steps": False}
            connection.execute(update(JobRow).filter_by(id=lease.job_id).values(whole))
            withdraw_segments(connection, lease.job_id)


def restart_steps(database: Database, lease: Lease) -> list[Ticket]:
    """Takes the steps of an earlier run into this one, and queues those that did not succeed."""
    with database.transaction() as connection:
        job = lock_if_held(connection, lease)
        if job is None:
            return []
        earlier = update(JobRow).where(JobRow.parent_id == job.id, JobRow.run < job.run)
        restarted = connection.execute(
            earlier.where(JobRow.status.in_(("failed", "cancelled")))
            .values(
                status="queued",
                attempts=0,
                engine_deaths=0,
                created_at=now(),
                not_before=now(),
                published_at=now(),
                **dict.fromkeys(["worker", "finished_at", "error_code", "error_message"]),
            )
            .returning(JobRow.id, JobRow.model)
        ).all()
        connection.execute(earlier.values(run=job.run))
        sum_progress(connection, job.id)
    return [Ticket(row.id, Lane(row.model, job.priority)) for row in restarted]


def wait_for_steps(database: Database, lease: Lease) -> bool:
    """Gives the lease up until the steps have ended. Returns False if they have."""
    with database.transaction() as connection:
        if not lock_if_held(connection, lease):
            return True
        unsuccessful = connection.execute(
            select(JobRow.status, JobRow.error_code, JobRow.error_message, JobRow.step).where(
                JobRow.parent_id == lease.job_id, JobRow.status != "succeeded"
            )
        )
        open_steps = [s for s in unsuccessful if not (s.status == "failed" and is_question(s.step))]
        for status, code, message, _ in open_steps:
            if status in ("failed", "cancelled"):  # it will never succeed, so waiting has no end
                raise PermanentFault(
                    code or Code.INTERNAL_ERROR, message or "A step was cancelled."
                )
        if open_steps:
            waiting = waiting_columns(len(open_steps))
            connection.execute(update(JobRow).where(leases.held(lease)).values(waiting))
    return bool(open_steps)


def waiting_columns(steps_left: int) -> dict[str, Any]:
    """Returns the changes by which a job waits for this many steps."""
    # A running job must have a lease. One that waits for its steps has one that nobody holds.
    return {"steps_left": steps_left, "worker": None} | _next_lease(NEVER_SECONDS)


def end_step(
    database: Database, claim: Claim, outcome: dict[str, Any] | OmnispoolError, lease_seconds: float
) -> Claim | None:
    """Commits a step's outcome. If its job waited for nothing else, returns a claim of that job."""
    lease = claim.lease
    with database.transaction() as connection:
        lock_parent(connection, lease)
        if isinstance(outcome, OmnispoolError):
            ended = end(connection, leases.held(lease), "failed", outcome)
        else:
            ended = end(connection, leases.held(lease), "succeeded", progress=1, result=outcome)
        if not ended:
            return None
        sum_progress(connection, lease.user_job_id)
        parent = and_(JobRow.id == lease.parent_id, JobRow.steps_left == 0)
        taken = {"steps_left": None, "worker": claim.worker} | _next_lease(lease_seconds)
        job = change(connection, parent, "joining", **taken)
    return leases.claim_of(job, claim.spec) if job else None


def sum_progress(connection: Connection, job_id: str) -> None:
    """Raises a locked job's progress to what its steps have done. Only its end makes it 1."""
    done = select(func.sum(JobRow.progress * JobRow.step_share)).filter_by(parent_id=job_id)
    progress = func.greatest(JobRow.progress, min(0.99, connection.scalar(done) or 0))
    running = update(JobRow).filter_by(id=job_id, status="running")
    connection.execute(running.values(progress=progress))


def agree(database: Database, job_id: str, name: str, proposal: str | None) -> str | None:
    """Returns the value that the first of a job's steps to have one proposed."""
    row = {"job_id": job_id, "window": f"agreed {name}"}
    with database.transaction() as connection:
        # The lock keeps the job from ending, which would leave this row behind.
        job = select(JobRow.finished_at.is_(None)).filter_by(id=job_id)
        if proposal is not None and connection.scalar(job.with_for_update(key_share=True)):
            first = insert(CheckpointRow).values(**row, content={"value": proposal})
            connection.execute(first.on_conflict_do_nothing())
        stored = connection.scalar(select(CheckpointRow.content).filter_by(**row))
    return stored["value"] if stored else None


def _next_lease(seconds: float) -> dict[str, Any]:
    return {"lease": JobRow.lease + 1, "lease_expires_at": now(seconds)}
