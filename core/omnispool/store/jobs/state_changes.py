"""What every change of a job's or a step's state has in common, and what follows from an end.

A transaction that touches both a step and its parent locks the parent first.
"""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    and_,
    delete,
    insert,
    select,
    text,
    update,
)

from omnispool.errors import OmnispoolError
from omnispool.runtime.metrics import JOBS_ENDED
from omnispool.schemas.jobs import UNFINISHED
from omnispool.storage.uris import audio_prefix, upload_prefix
from omnispool.store.database import now
from omnispool.store.erasure.cleanups import LATE_WRITE_SECONDS, add_cleanups, direct_uploads_of
from omnispool.store.jobs.leases import Lease, is_question
from omnispool.store.jobs.notifications import JOB_ENDED_CHANNEL, notify
from omnispool.store.jobs.queries import WITHOUT_RESULT, error_of
from omnispool.store.outbox import enqueue_webhook
from omnispool.store.tables import EventRow, JobRow
from omnispool.text import redact, storable

# A result holds all that these did. After any other end they stay, for a retry to resume from.
_FORGET_PARTIAL_WORK = text("""
    WITH checkpoints AS (DELETE FROM job_checkpoints WHERE job_id = :id)
    DELETE FROM job_segments WHERE job_id = :id
""")
# With `redact` they hold what was to be hidden. The steps that are left come after the redaction.
_FORGET_UNREDACTED_WORK = text("""
    WITH checkpoints AS (DELETE FROM job_checkpoints WHERE job_id = :id)
    DELETE FROM jobs WHERE parent_id = :id AND step -> 'stretch' IS NOT NULL
""")


def lock_job(connection: Connection, job_id: str, *, wait: bool = True) -> bool:
    """Locks the row against other changes, and says whether it did."""
    row = select(JobRow.id).filter_by(id=job_id)
    return bool(connection.scalar(row.with_for_update(key_share=True, skip_locked=not wait)))


def lock_parent(connection: Connection, lease: Lease) -> None:
    """Locks the job that this lease's step belongs to, if it is a step's."""
    if lease.parent_id:
        lock_job(connection, lease.parent_id)


def change(
    connection: Connection,
    guard: ColumnElement[bool],
    event: str,
    error: OmnispoolError | None = None,
    /,
    **values: Any,
) -> Row[Any] | None:
    """Updates the row that the guard lets through, if any, and records the event.

    A step's events are in its parent's history.
    """
    statement = update(JobRow).where(guard).values(values).returning(*WITHOUT_RESULT)
    row = connection.execute(statement).first()
    if row is not None:
        connection.execute(
            insert(EventRow),
            {
                "job_id": row.parent_id or row.id,
                "type": f"step_{event}" if row.parent_id else event,
                "step": row.step_number,
                "run": row.run,
                "attempt": row.attempts,
                "worker": row.worker,
                **error_columns(error),
            },
        )
    return row


def end(
    connection: Connection,
    guard: ColumnElement[bool],
    status: str,
    error: OmnispoolError | None = None,
    **values: Any,
) -> bool:
    """Ends the job or step that the guard lets through, and says whether there was one."""
    row = change(
        connection,
        guard,
        status,
        error,
        status=status,
        finished_at=now(),
        lease_expires_at=None,
        steps_left=None,
        **error_columns(error),
        **values,
    )
    if row is None:
        return False
    if status == "succeeded":
        connection.execute(_FORGET_PARTIAL_WORK, {"id": row.id})
    if row.parent_id is None:
        _finish_job(connection, row)
    elif status == "failed" and not is_question(row.step):
        end(connection, unfinished(row.parent_id), "failed", error)
    else:
        waiting = (JobRow.id == row.parent_id, JobRow.status == "running", JobRow.steps_left > 0)
        connection.execute(update(JobRow).where(*waiting).values(steps_left=JobRow.steps_left - 1))
    return True


def unfinished(job_id: str) -> ColumnElement[bool]:
    """Returns the guard for this job while it is queued or running."""
    return and_(JobRow.id == job_id, JobRow.status.in_(UNFINISHED))


def _finish_job(connection: Connection, row: Row[Any]) -> None:
    if row.status != "succeeded":  # a worker's main process counts those for its job processes
        JOBS_ENDED.labels(row.model, row.status, row.error_code or "").inc()
    if row.spec.get("redact"):
        _forget_what_was_hidden(connection, row)
    if row.has_steps:
        its_steps = JobRow.parent_id == row.id
        if row.status == "succeeded":
            connection.execute(delete(JobRow).where(its_steps))
        else:
            stop = update(JobRow).where(its_steps, JobRow.status.in_(UNFINISHED))
            connection.execute(
                stop.values(status="cancelled", finished_at=now(), lease_expires_at=None)
            )
    if row.has_webhook:
        data = {"id": row.id, "run": row.run, "status": row.status, "error": error_of(row)}
        data |= {"metadata": row.spec.get("metadata", {}), "duration": row.media_seconds}
        enqueue_webhook(connection, "job", row, row.spec["webhook_url"], data)
    notify(connection, JOB_ENDED_CHANNEL, row.id)


def _forget_what_was_hidden(connection: Connection, job: Row[Any]) -> None:
    """Removes the unredacted text and sound of a job with `redact` that has just ended.

    An upload stays after a failure, for a retry.
    """
    succeeded = job.status == "succeeded"
    prefixes = [upload_prefix(job.id)] if job.has_urls else []  # for the copy that steps read
    if job.spec.get("redact_audio"):
        prefixes.append(audio_prefix(job.id))
    if not succeeded:
        connection.execute(_FORGET_UNREDACTED_WORK, {"id": job.id})
        add_cleanups(connection, prefixes, LATE_WRITE_SECONDS)
    if succeeded and not job.spec.get("keep_upload"):
        if job.holds_uploads:
            connection.execute(update(JobRow).filter_by(id=job.id).values(holds_uploads=False))
            prefixes.append(upload_prefix(job.id))
        if job.ingestion_id is None:  # to an ingestion, it is a file in a folder
            prefixes += direct_uploads_of(job.owner, job.spec["inputs"])
    add_cleanups(connection, prefixes)


def error_columns(error: OmnispoolError | None) -> dict[str, Any]:
    """Returns an error's code and message as they are stored, without secrets."""
    return {
        "error_code": str(error.code) if error else None,
        "error_message": redact(storable(error.message[:4000])) if error else None,
    }
