"""Erasing jobs, with every trace of them in ingestions, batches and later jobs."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, select, update

from omnispool.storage.uris import result_prefix, upload_prefix
from omnispool.store.database import Database
from omnispool.store.erasure.cleanups import (
    LATE_WRITE_SECONDS,
    Cleanup,
    add_cleanups,
    direct_uploads_of,
)
from omnispool.store.ingestions.batch_files import withdraw_files
from omnispool.store.ingestions.outcomes import JOB_ERASED
from omnispool.store.ingestions.records import change
from omnispool.store.jobs.drafts import count_drafts
from omnispool.store.jobs.notifications import JOB_ENDED_CHANNEL, notify
from omnispool.store.tables import IdempotencyRow, IngestionRow, ItemRow, JobRow, StepRow

_BLANK_ITEM = {
    "uri": "",
    "name": "",
    **dict.fromkeys(["version", "fields", "job_id", "columns", "member"]),
    "error_code": JOB_ERASED["code"],
    "error_message": JOB_ERASED["message"],
}


def erase_jobs(
    database: Database,
    job_ids: Collection[str],
    *guards: ColumnElement[bool],
    with_copies: bool = True,
) -> list[Cleanup]:
    """Erases the jobs among `job_ids` that match the guards, and returns their cleanups.

    `with_copies` also erases the jobs that reused their transcript or audio, which point to them
    through `erased_with`.
    """
    cleanups = []
    with database.transaction() as connection:
        while job_ids:
            erased = _delete_rows(connection, job_ids, guards)
            cleanups += _queue_objects(connection, erased) + _blank_items(connection, erased)
            copies = select(JobRow.id).where(JobRow.erased_with.in_([job.id for job in erased]))
            job_ids, guards = connection.scalars(copies).all() if with_copies else [], ()
    return cleanups


def _delete_rows(
    connection: Connection, job_ids: Collection[str], guards: Sequence[ColumnElement[bool]]
) -> Sequence[Row[Any]]:
    # To avoid deadlocks, lock in the same order as all other code: ingestions, idempotency keys,
    # jobs.
    chosen = select(JobRow.id).where(JobRow.id.in_(job_ids), *guards)
    _lock_ingestions(connection, job_ids)
    connection.execute(delete(IdempotencyRow).where(IdempotencyRow.resource_id.in_(chosen)))
    locked = connection.scalars(chosen.order_by(JobRow.id).with_for_update(key_share=True)).all()
    count_drafts(connection, locked)
    # Delete steps before jobs. A claim locks its step and then inserts an event for the job, so the
    # other order could deadlock.
    connection.execute(delete(StepRow).where(StepRow.job_id.in_(locked)))
    erased = connection.execute(
        delete(JobRow)
        .where(JobRow.id.in_(locked))
        .returning(JobRow.id, JobRow.owner, JobRow.status, JobRow.ingestion_id)
        .returning(JobRow.spec["inputs"].label("inputs"))
    ).all()
    for job in erased:
        notify(connection, JOB_ENDED_CHANNEL, job.id)
    return erased


def _lock_ingestions(
    connection: Connection, job_ids: Collection[str], also: Collection[str] = ()
) -> Sequence[Row[Any]]:
    """Locks every ingestion with an item for one of the jobs. Several may share a job."""
    with_items = select(ItemRow.ingestion_id).where(ItemRow.job_id.in_(job_ids))
    ids = {*connection.scalars(with_items.distinct()), *also}
    query = select(IngestionRow).where(IngestionRow.id.in_(ids)).order_by(IngestionRow.id)
    return connection.execute(query.with_for_update(key_share=True)).all() if ids else []


def _queue_objects(connection: Connection, erased: Sequence[Row[Any]]) -> list[Cleanup]:
    def prefixes(jobs: Sequence[Row[Any]]) -> list[str]:
        return [prefix(job.id) for job in jobs for prefix in (upload_prefix, result_prefix)]

    were_running = [job for job in erased if job.status == "running"]
    add_cleanups(connection, prefixes(were_running), LATE_WRITE_SECONDS)
    uploads = [prefix for job in erased for prefix in direct_uploads_of(job.owner, job.inputs)]
    return add_cleanups(connection, [*prefixes(erased), *uploads])


def _blank_items(connection: Connection, erased: Sequence[Row[Any]]) -> list[Cleanup]:
    job_ids, cleanups = [job.id for job in erased], []
    their_own = {job.ingestion_id for job in erased if job.ingestion_id}
    for ingestion in _lock_ingestions(connection, job_ids, their_own):
        items = (
            update(ItemRow).filter_by(ingestion_id=ingestion.id).where(ItemRow.job_id.in_(job_ids))
        )
        moved: Counter[str] = Counter()
        for unfinished in ("pending", "active"):
            stopped = items.filter_by(state=unfinished).values(state="cancelled")
            count = connection.execute(stopped).rowcount
            moved.update({unfinished: -count, "cancelled": count})
        connection.execute(items.values(_BLANK_ITEM))
        # `setbacks` holds the ingestion's recent errors, which may quote an erased item's URI.
        # Clear them all: an error that persists is soon recorded again.
        change(connection, ingestion, setbacks={})
        if moved["cancelled"]:
            change(connection, ingestion, moved, summary_due=not ingestion.expired)
        if ingestion.kind == "batch" and not ingestion.expired:
            cleanups += withdraw_files(connection, ingestion.id)
    return cleanups
