"""A job's child steps: adding them, waiting for them, and ending them.

The job's main step adds the children, and is then deleted. The transaction that ends the last
child queues a join step, which makes the result from the children's outputs.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, Text, cast, delete, exists, insert, select, text, update

from omnispool.errors import Code, OmnispoolError, PermanentFault
from omnispool.schemas.jobs import UNFINISHED
from omnispool.store.database import Database, now
from omnispool.store.jobs.leases import Claim, Lease, claim_join_step, held
from omnispool.store.jobs.segments import withdraw_segments
from omnispool.store.jobs.state_changes import (
    change_step,
    end_job,
    error_columns,
    lock_if_held,
    lock_job,
    queue_main_steps,
    unfinished,
)
from omnispool.store.tables import (
    MAIN_STEP,
    CheckpointRow,
    JobRow,
    PendingTranscriptRow,
    StepRow,
)

# The transcript's share of the progress of a job with questions. Later steps share the rest.
SHARE_OF_TRANSCRIPT = 0.9

_SUM_PROGRESS = text(f"""
    UPDATE jobs SET progress = greatest(progress, least(0.99,
        (SELECT coalesce(sum(steps.progress * share), 0) FROM steps WHERE job_id = :id)
        + {SHARE_OF_TRANSCRIPT} * (SELECT count(*) FROM pending_transcripts WHERE job_id = :id)
    ))
    WHERE id = :id AND status = 'running'
""")


@dataclass(frozen=True)
class StoredStep:
    number: int
    input: dict[str, Any]
    # The job's run that this step belongs to. After a retry, it lags until the step is restarted.
    run: int


def add_stretch(
    database: Database,
    lease: Lease,
    number: int,
    step_input: dict[str, Any],
    share: float,
    behind_seconds: float,
    expected_seconds: float | None = None,  # the estimated length of the job's whole recording
) -> None:
    """Queues a step that does this share of the job's work, unless the lease is lost.

    The step is ordered as if it were queued `behind_seconds` after the job, so that another job's
    early stretches overtake the late stretches of a long job.
    """
    with database.transaction() as connection:
        job = lock_if_held(connection, lease)
        if job is None:
            return
        if number == 1:
            change_step(connection, lease, "split", kind="join")
        if expected_seconds:
            connection.execute(
                update(JobRow).filter_by(id=job.id).values(expected_seconds=expected_seconds)
            )
        values = {"kind": "stretch", "input": step_input, "share": share}
        turn = job.queued_at + timedelta(seconds=behind_seconds)
        insert_child(connection, job, number, queued_at=turn, **values)


def insert_child(connection: Connection, job: Row[Any], number: int, **values: Any) -> None:
    """Adds a child step to a locked job. `values` override the columns that it inherits."""
    inherited = ("owner", "model", "priority", "run", "queued_at")
    values = {name: getattr(job, name) for name in inherited} | values
    values["model"] = job.spec.get("base_models", {}).get(values["model"], values["model"])
    connection.execute(insert(StepRow).values(job_id=job.id, number=number, **values))


def load_stretches(database: Database, job_id: str) -> list[StoredStep]:
    query = select(StepRow.number, StepRow.input, StepRow.run)
    query = query.filter_by(job_id=job_id, kind="stretch").order_by(StepRow.number)
    with database.transaction() as connection:
        rows = connection.execute(query)
        return [StoredStep(row.number, row.input, row.run) for row in rows]


def load_output(database: Database, job_id: str, number: int) -> str | None:
    """Returns a step's output as JSON text, or None if the step has not succeeded."""
    query = select(cast(StepRow.output, Text)).filter_by(job_id=job_id, number=number)
    with database.transaction() as connection:
        output: str | None = connection.scalar(query)
    return output


def has_earlier_work(connection: Connection, job_id: str) -> bool:
    """Says whether the job has child steps or a transcript, for a join step to take up."""
    children = exists().where(StepRow.job_id == job_id, StepRow.number != MAIN_STEP)
    transcript = exists().where(PendingTranscriptRow.job_id == job_id)
    return bool(connection.scalar(select(children | transcript)))


def delete_children(connection: Connection, job_id: str) -> None:
    """Deletes a locked job's child steps, and all of its checkpoints."""
    connection.execute(delete(StepRow).filter_by(job_id=job_id).where(StepRow.number != MAIN_STEP))
    connection.execute(delete(CheckpointRow).filter_by(job_id=job_id))


def discard_earlier_work(database: Database, lease: Lease) -> None:
    """Drops all that earlier runs did, for a job that must begin again."""
    with database.transaction() as connection:
        if lock_if_held(connection, lease):
            delete_children(connection, lease.job_id)
            connection.execute(delete(PendingTranscriptRow).filter_by(job_id=lease.job_id))
            connection.execute(update(StepRow).where(held(lease)).values(kind="whole"))
            connection.execute(update(JobRow).filter_by(id=lease.job_id).values(progress=0))
            withdraw_segments(connection, lease.job_id)


def restart_children(database: Database, lease: Lease) -> None:
    """Carries an earlier run's work into this run, and requeues the steps that did not succeed."""
    with database.transaction() as connection:
        job = lock_if_held(connection, lease)
        if job is None:
            return
        earlier = update(StepRow).where(StepRow.job_id == job.id, StepRow.run < job.run)
        connection.execute(
            earlier.where(StepRow.status.in_(("failed", "cancelled"))).values(
                status="queued",
                attempts=0,
                created_at=now(),
                not_before=now(),
                **dict.fromkeys(["worker", "engine_deaths", "error_code", "error_message"]),
            )
        )
        connection.execute(earlier.values(run=job.run))
        transcript = update(PendingTranscriptRow).filter_by(job_id=job.id)
        connection.execute(transcript.where(PendingTranscriptRow.run < job.run).values(run=job.run))
        sum_progress(connection, job.id)


def wait_for_children(database: Database, lease: Lease) -> bool:
    """Deletes the main step if any child step is unfinished, so that the job waits for them.

    Returns False if the children have all ended and the caller should make the result. Returns True
    if the job waits, or if the lease is lost.
    """
    with database.transaction() as connection:
        if not lock_if_held(connection, lease):
            return True
        children = select(StepRow.status).filter_by(job_id=lease.job_id).distinct()
        statuses = set(connection.scalars(children.where(StepRow.number != MAIN_STEP)))
        # A retry should have requeued every cancelled child, in `restart_children`. Nothing would
        # run one that is left, so fail the job.
        if "cancelled" in statuses:
            raise PermanentFault(Code.INTERNAL_ERROR, "A step was cancelled.")
        if statuses.isdisjoint(UNFINISHED):
            return False
        connection.execute(delete(StepRow).where(held(lease)))
    return True


def finish_child(
    database: Database, claim: Claim, outcome: dict[str, Any] | OmnispoolError, lease_seconds: float
) -> Claim | None:
    """Commits a child step's output or error. If it was the last, returns a claim of the join step.

    The same worker takes the join step, so that the job does not wait in the queue again.
    """
    job_id = claim.lease.job_id
    with database.transaction() as connection:
        lock_job(connection, job_id)
        if not end_child(connection, claim.lease, outcome):
            return None
        join = claim_join_step(connection, job_id, claim.worker, lease_seconds)
    return join and replace(join, due_seconds=0)


def end_child(
    connection: Connection, lease: Lease, outcome: dict[str, Any] | OmnispoolError
) -> bool:
    """Ends a child step of a locked job, and says whether that has queued the join step.

    A stretch that fails ends its job. A question or an embedding that fails does not.
    """
    error = outcome if isinstance(outcome, OmnispoolError) else None
    status = "failed" if error else "succeeded"
    values = error_columns(error) if error else {"output": outcome, "progress": 1}
    step = change_step(
        connection, lease, status, error, status=status, lease_expires_at=None, **values
    )
    if step is None:
        return False
    if error and step.kind == "stretch":
        end_job(connection, unfinished(lease.job_id), "failed", error)
        return False
    if not error:
        checkpoints = delete(CheckpointRow).filter_by(job_id=lease.job_id, step=lease.step_number)
        connection.execute(checkpoints)
    sum_progress(connection, lease.job_id)
    # Queue no join step while any step is unfinished, even the parent that is adding children.
    others = exists().where(StepRow.job_id == lease.job_id, StepRow.status.in_(UNFINISHED))
    if connection.scalar(select(others)):
        return False
    queue_main_steps(connection, [lease.job_id], "join")
    return True


def sum_progress(connection: Connection, job_id: str) -> None:
    """Raises a locked job's progress to what its steps have done. Only its success makes it 1."""
    connection.execute(_SUM_PROGRESS, {"id": job_id})
