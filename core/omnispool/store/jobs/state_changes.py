"""The locks, guarded updates and events that changes of state share, and the ending of a job.

A transaction locks a job before it changes any of the job's steps. The exceptions wait for no
job's lock, and so cannot deadlock: claiming, renewing a lease, and pausing queued steps.
"""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, exists, select, text, update

from omnispool.errors import OmnispoolError
from omnispool.runtime.metrics import JOBS_ENDED
from omnispool.schemas.jobs import UNFINISHED
from omnispool.storage.uris import audio_prefix, pictures_prefix, upload_prefix
from omnispool.store.database import now
from omnispool.store.erasure.cleanups import LATE_WRITE_SECONDS, add_cleanups, direct_uploads_of
from omnispool.store.jobs import leases
from omnispool.store.jobs.drafts import count_drafts
from omnispool.store.jobs.leases import Lease
from omnispool.store.jobs.notifications import JOB_ENDED_CHANNEL, notify
from omnispool.store.jobs.queries import WITHOUT_RESULT, error_of
from omnispool.store.outbox import enqueue_webhook
from omnispool.store.tables import JobRow, StepRow
from omnispool.text import redact, storable

# The step's `attempts` starts one below the job's, because claiming the step adds one. So a join
# step, which combines the child steps' outputs, does not use up another attempt.
_QUEUE_MAIN_STEPS = text("""
    INSERT INTO steps (
        job_id, number, kind, model, priority, owner, needs_download, queued_at, run,
        attempts, lease
    )
    SELECT id, 0, :kind, coalesce(spec -> 'base_models' ->> model, model), priority, owner,
        has_urls, queued_at, run, greatest(attempts - 1, 0), last_lease
    FROM jobs WHERE id = ANY(:ids) ORDER BY id
""")
_RECORD_EVENT = text("""
    INSERT INTO job_events (job_id, type, step, run, attempt, worker, error_code, error_message)
    VALUES (
        :job_id, :type, nullif(:step, 0), :run, :attempt,
        (SELECT worker FROM steps WHERE job_id = :job_id AND number = :step),
        :error_code, :error_message
    )
""")
_FORGET_PARTIAL_WORK = text("""
    WITH checkpoints AS (DELETE FROM job_checkpoints WHERE job_id = :id),
        segments AS (DELETE FROM job_segments WHERE job_id = :id),
        transcript AS (DELETE FROM pending_transcripts WHERE job_id = :id)
    DELETE FROM steps WHERE job_id = :id
""")
# Deletes the main step and cancels unfinished child steps. Their work is kept for a retry.
_STOP_STEPS = text("""
    WITH main AS (DELETE FROM steps WHERE job_id = :id AND number = 0)
    UPDATE steps SET status = 'cancelled', lease_expires_at = NULL
    WHERE job_id = :id AND number > 0 AND status IN ('queued', 'running')
""")
# Checkpoints and stretches hold unredacted text. Question steps stay: they saw only redacted text.
_FORGET_UNREDACTED_WORK = text("""
    WITH checkpoints AS (DELETE FROM job_checkpoints WHERE job_id = :id)
    DELETE FROM steps WHERE job_id = :id AND kind = 'stretch'
""")


def lock_job(connection: Connection, job_id: str, *, wait: bool = True) -> bool:
    """Locks the job's row against other changes, and says whether it did."""
    row = select(JobRow.id).filter_by(id=job_id)
    return bool(connection.scalar(row.with_for_update(key_share=True, skip_locked=not wait)))


def lock_if_held(connection: Connection, lease: Lease) -> Row[Any] | None:
    """Locks the lease's job and returns its row, or returns None if the lease is lost."""
    # Lock the job, then check the lease in a second statement. A single statement that had to wait
    # for the lock would still see the step as it was before the wait.
    lock_job(connection, lease.job_id)
    return connection.execute(select(*WITHOUT_RESULT).where(job_held_by(lease))).first()


def job_held_by(lease: Lease) -> ColumnElement[bool]:
    """Returns the guard for the lease's job while the lease is held. Lock the job first."""
    return and_(JobRow.id == lease.job_id, exists().where(leases.held(lease)))


def unfinished(job_id: str) -> ColumnElement[bool]:
    """Returns the guard for this job while it is queued or running."""
    return and_(JobRow.id == job_id, JobRow.status.in_(UNFINISHED))


def queue_main_steps(connection: Connection, job_ids: Collection[str], kind: str) -> None:
    """Gives each of these new or locked jobs a main step of the kind `whole` or `join`."""
    connection.execute(_QUEUE_MAIN_STEPS, {"ids": list(job_ids), "kind": kind})


def change_job(
    connection: Connection,
    guard: ColumnElement[bool],
    event: str,
    error: OmnispoolError | None = None,
    /,
    **values: Any,
) -> Row[Any] | None:
    """Updates the job that matches the guard, if any, and records the event."""
    statement = update(JobRow).where(guard).values(values).returning(*WITHOUT_RESULT)
    job = connection.execute(statement).first()
    if job is not None:
        _record_event(connection, job.id, event, job, error)
    return job


def change_step(
    connection: Connection,
    lease: Lease,
    event: str,
    error: OmnispoolError | None = None,
    /,
    **values: Any,
) -> Row[Any] | None:
    """Updates the step of a locked job if the lease is held, and records the event."""
    statement = update(StepRow).where(leases.held(lease)).values(values)
    returned: list[Any] = [StepRow.kind, StepRow.model, StepRow.run, StepRow.attempts]
    step: Row[Any] | None = connection.execute(statement.returning(*returned)).first()
    if step is not None:
        event = event if lease.is_of_main_step else f"step_{event}"
        _record_event(connection, lease.job_id, event, step, error, lease.step_number)
    return step


def _record_event(
    connection: Connection,
    job_id: str,
    event: str,
    job_or_step: Row[Any],
    error: OmnispoolError | None = None,
    step_number: int = 0,
) -> None:
    """Adds to a job's history. The event names the worker that last claimed the step, if any."""
    counts = {"run": job_or_step.run, "attempt": job_or_step.attempts}
    facts = {"job_id": job_id, "type": event, "step": step_number}
    connection.execute(_RECORD_EVENT, facts | counts | error_columns(error))


def end_job(
    connection: Connection,
    guard: ColumnElement[bool],
    status: str,
    error: OmnispoolError | None = None,
    **values: Any,
) -> bool:
    """Ends the job that matches the guard, and all its steps. Returns whether a job matched."""
    values |= {"status": status, "finished_at": now(), **error_columns(error)}
    job = change_job(connection, guard, status, error, **values)
    if job is None:
        return False
    # The JOBS_ENDED metric counts only the other endings here. The worker counts successes itself.
    if status == "succeeded":
        connection.execute(_FORGET_PARTIAL_WORK, {"id": job.id})
    else:
        JOBS_ENDED.labels(job.model, status, job.error_code or "").inc()
        if "token_stream" in job.spec:
            count_drafts(connection, [job.id])
        connection.execute(_STOP_STEPS, {"id": job.id})
    if job.spec.get("redact"):
        _forget_what_was_hidden(connection, job)
    if job.spec.get("shots"):  # delete the pictures that the result does not use as keyframes
        add_cleanups(connection, [pictures_prefix(job.id)])
        if status != "succeeded" and job.spec.get("redact"):
            add_cleanups(connection, [pictures_prefix(job.id)], LATE_WRITE_SECONDS)
    if job.has_webhook:
        data = {"id": job.id, "run": job.run, "status": status, "error": error_of(job)}
        data |= {"metadata": job.spec.get("metadata", {}), "duration": job.media_seconds}
        enqueue_webhook(connection, "job", job, job.spec["webhook_url"], data)
    notify(connection, JOB_ENDED_CHANNEL, job.id)
    return True


def _forget_what_was_hidden(connection: Connection, job: Row[Any]) -> None:
    """Removes the unredacted text and sound of a job with `redact` that has just ended.

    An upload stays after a failure, for a retry.
    """
    succeeded = job.status == "succeeded"
    prefixes = [upload_prefix(job.id)] if job.has_urls else []  # the URL's downloaded copy
    if job.spec.get("redact_audio") or "clips" in job.spec:
        prefixes.append(audio_prefix(job.id))
    if not succeeded:
        connection.execute(_FORGET_UNREDACTED_WORK, {"id": job.id})
        add_cleanups(connection, prefixes, LATE_WRITE_SECONDS)
    if succeeded and not job.spec.get("keep_upload"):
        if job.holds_uploads:
            connection.execute(update(JobRow).filter_by(id=job.id).values(holds_uploads=False))
            prefixes.append(upload_prefix(job.id))
        if job.ingestion_id is None:  # an ingestion's inputs are the user's files, and stay
            prefixes += direct_uploads_of(job.owner, job.spec["inputs"])
    add_cleanups(connection, prefixes)


def error_columns(error: OmnispoolError | None) -> dict[str, Any]:
    """Returns an error's code and message as they are stored, without secrets."""
    return {
        "error_code": str(error.code) if error else None,
        "error_message": redact(storable(error.message[:4000])) if error else None,
    }
