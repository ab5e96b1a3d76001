"""The finished windows of a job or a step, from which another attempt or a retry resumes."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.store.database import Database, now
from omnispool.store.jobs import leases
from omnispool.store.jobs.notifications import JOB_ADVANCED_CHANNEL, notify
from omnispool.store.jobs.segments import SegmentBatch, add_segments
from omnispool.store.jobs.state_changes import lock_parent
from omnispool.store.jobs.steps import sum_progress
from omnispool.store.tables import CheckpointRow, JobRow


@dataclass
class Advance:
    """Holds what an attempt has done since it last saved."""

    progress: float = 0
    windows: dict[str, dict[str, Any]] = field(default_factory=dict)  # each outcome by its key
    batches: list[SegmentBatch] = field(default_factory=list)
    expected_seconds: float | None = None


def save_advance(
    database: Database, lease: leases.Lease, advance: Advance, lease_seconds: float
) -> None:
    """Stores it if the lease is still held, so no text is given out before its windows are safe.

    It renews the lease too, since the heartbeat passes over a row that is locked.
    """
    with database.transaction() as connection:
        lock_parent(connection, lease)
        still_held = connection.execute(
            update(JobRow)
            .where(leases.held(lease))
            .values(
                progress=func.greatest(JobRow.progress, advance.progress),
                expected_seconds=func.coalesce(advance.expected_seconds, JobRow.expected_seconds),
                lease_expires_at=now(lease_seconds),
            )
            .returning(JobRow.step_number)
        ).first()
        if not still_held:
            return
        if advance.windows:
            connection.execute(
                insert(CheckpointRow).values(job_id=lease.job_id).on_conflict_do_nothing(),
                [{"window": key, "content": content} for key, content in advance.windows.items()],
            )
        if advance.batches:
            add_segments(
                connection, lease.user_job_id, still_held.step_number or 1, advance.batches
            )
        if lease.parent_id:
            sum_progress(connection, lease.parent_id)
        notify(connection, JOB_ADVANCED_CHANNEL, lease.user_job_id)


def load_checkpoints(database: Database, job_id: str) -> dict[str, dict[str, Any]]:
    """Returns the stored outcome of each finished window, by its key."""
    query = select(CheckpointRow.window, CheckpointRow.content).filter_by(job_id=job_id)
    with database.transaction() as connection:
        return {row.window: row.content for row in connection.execute(query)}
