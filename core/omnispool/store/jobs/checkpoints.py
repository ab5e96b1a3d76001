"""The finished windows of a running job, from which another attempt resumes."""

from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.store.database import Database, now
from omnispool.store.jobs import transitions
from omnispool.store.tables import CheckpointRow, JobRow


def save_checkpoint(
    database: Database,
    lease: transitions.Lease,
    window: str,
    content: dict[str, Any],
    progress: float,
    lease_seconds: float,
) -> None:
    """Stores one window's outcome and the job's progress, if the lease is still held.

    It renews the lease too, since the heartbeat passes over a row that is locked.
    """
    with database.transaction() as connection:
        still_held = connection.execute(
            update(JobRow)
            .where(transitions.held(lease))
            .values(
                progress=func.greatest(JobRow.progress, progress),
                lease_expires_at=now(lease_seconds),
            )
        ).rowcount
        if still_held:
            connection.execute(
                insert(CheckpointRow)
                .values(job_id=lease.job_id, window=window, content=content)
                .on_conflict_do_nothing()
            )


def load_checkpoints(database: Database, job_id: str) -> dict[str, dict[str, Any]]:
    """Returns the stored outcome of each finished window, by its key."""
    query = select(CheckpointRow.window, CheckpointRow.content).filter_by(job_id=job_id)
    with database.transaction() as connection:
        return {row.window: row.content for row in connection.execute(query)}
