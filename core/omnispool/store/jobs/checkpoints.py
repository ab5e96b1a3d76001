"""The finished windows of a step, from which another attempt or a retry resumes."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.store.database import Database, now
from omnispool.store.jobs import leases
from omnispool.store.jobs.notifications import JOB_ADVANCED_CHANNEL, notify
from omnispool.store.jobs.segments import SegmentBatch, add_segments
from omnispool.store.jobs.state_changes import lock_job
from omnispool.store.jobs.steps import sum_progress
from omnispool.store.tables import MAIN_STEP, CheckpointRow, JobRow, StepRow


@dataclass
class Advance:
    """What an attempt has done since it last saved."""

    progress: float = 0
    # The outcome of each newly finished window of media, by the window's key.
    windows: dict[str, dict[str, Any]] = field(default_factory=dict)
    batches: list[SegmentBatch] = field(default_factory=list)
    expected_seconds: float | None = None


def save_advance(
    database: Database, lease: leases.Lease, advance: Advance, lease_seconds: float
) -> None:
    """Stores checkpoints and their segments together, so that streamed text survives a crash.

    It does nothing if the lease is lost. It also renews the lease, because the heartbeat skips the
    step's row while this transaction has it locked.
    """
    job_id = lease.job_id
    with database.transaction() as connection:
        lock_job(connection, job_id)
        progress = func.greatest(StepRow.progress, advance.progress)
        renewal = update(StepRow).values(lease_expires_at=now(lease_seconds), progress=progress)
        if not connection.execute(renewal.where(leases.held(lease))).rowcount:
            return
        if advance.windows:
            of_step = insert(CheckpointRow).values(job_id=job_id, step=lease.step_number)
            connection.execute(
                of_step.on_conflict_do_nothing(),
                [{"window": key, "content": content} for key, content in advance.windows.items()],
            )
        if advance.batches:
            add_segments(connection, job_id, lease.step_number or 1, advance.batches)
        if lease.is_of_main_step:
            seconds = func.coalesce(advance.expected_seconds, JobRow.expected_seconds)
            connection.execute(
                update(JobRow)
                .filter_by(id=job_id)
                .values(
                    progress=func.greatest(JobRow.progress, advance.progress),
                    expected_seconds=seconds,
                )
            )
        else:
            sum_progress(connection, job_id)
        notify(connection, JOB_ADVANCED_CHANNEL, job_id)


def load_checkpoints(database: Database, lease: leases.Lease) -> dict[str, dict[str, Any]]:
    """Returns the stored outcome of each of the step's finished windows, by its key."""
    query = select(CheckpointRow).filter_by(job_id=lease.job_id, step=lease.step_number)
    with database.transaction() as connection:
        return {row.window: row.content for row in connection.execute(query)}


def get_or_set_shared_value(
    database: Database, job_id: str, name: str, proposal: str | None
) -> str | None:
    """Returns the first value that any of a job's steps proposed under this name."""
    row = {"job_id": job_id, "step": MAIN_STEP, "window": f"agreed {name}"}
    with database.transaction() as connection:
        # Lock the job so that it cannot end, and delete its checkpoints, just before this insert.
        job = select(JobRow.finished_at.is_(None)).filter_by(id=job_id)
        if proposal is not None and connection.scalar(job.with_for_update(key_share=True)):
            first = insert(CheckpointRow).values(**row, content={"value": proposal})
            connection.execute(first.on_conflict_do_nothing())
        stored = connection.scalar(select(CheckpointRow.content).filter_by(**row))
    return stored["value"] if stored else None
