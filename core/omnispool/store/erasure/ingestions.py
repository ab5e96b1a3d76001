"""Erasing an ingestion or a batch: it is hidden at once, and then deleted in parts."""

from typing import Any

from sqlalchemy import Connection, Row, delete, exists, func, select, update

from omnispool.store.database import Database, now
from omnispool.store.erasure.cleanups import Cleanup
from omnispool.store.erasure.jobs import erase_jobs
from omnispool.store.files import delete_files
from omnispool.store.ingestions.packs import drop_packs
from omnispool.store.ingestions.records import change, find
from omnispool.store.jobs.transitions import pause_all_of
from omnispool.store.tables import (
    DeliveryRow,
    FileRow,
    IdempotencyRow,
    IngestionRow,
    ItemRow,
    JobRow,
)

JOBS_A_PART = 100
_ROWS_A_PART = 2000


def erase_ingestion(
    database: Database, ingestion_id: str, visible_owner: str | None
) -> list[Cleanup]:
    """Stops and hides an ingestion. `remove_next_part` then deletes it with its jobs."""
    with database.transaction() as connection:
        row = find(connection, ingestion_id, visible_owner, lock=True)
        cleanups = hide(connection, row, erases_jobs=True)
        pause_all_of(connection, row.id, True)
        its_webhooks = DeliveryRow.job_id.is_(None) & DeliveryRow.body.contains(row.id)
        connection.execute(delete(DeliveryRow).filter_by(owner=row.owner).where(its_webhooks))
        if row.kind == "batch":
            file_id = row.batch["input_file_id"]
            is_read_by_another = exists().where(
                IngestionRow.owner == row.owner,
                IngestionRow.batch["input_file_id"].as_string() == file_id,
                ~IngestionRow.expired,
            )
            cleanups += delete_files(connection, FileRow.id == file_id, ~is_read_by_another)
    return cleanups


def hide(connection: Connection, locked: Row[Any], *, erases_jobs: bool) -> list[Cleanup]:
    """Hides an ingestion, so that nobody exports or retries it while it is half deleted.

    The caller must have locked its row. Its packs and a batch's output files are deleted at once,
    and their cleanups are returned.
    """
    stopped = {} if locked.finished_at else {"status": "cancelled", "finished_at": now()}
    change(connection, locked, expired=True, erases_jobs=erases_jobs, summary_due=False, **stopped)
    connection.execute(delete(IdempotencyRow).filter_by(resource_id=locked.id))
    packs = drop_packs(connection, locked.id)
    return packs + delete_files(connection, FileRow.ingestion_id == locked.id)


def hidden_ingestions(database: Database) -> list[str]:
    with database.transaction() as connection:
        return list(connection.scalars(select(IngestionRow.id).where(IngestionRow.expired)))


def remove_next_part(database: Database, ingestion_id: str) -> list[Cleanup] | None:
    """Deletes part of a hidden ingestion. Returns the cleanups, or None once all is gone."""
    its_jobs = select(JobRow.id).filter_by(ingestion_id=ingestion_id)
    its_items = select(ItemRow.id).filter_by(ingestion_id=ingestion_id).limit(_ROWS_A_PART)
    this = (IngestionRow.id == ingestion_id, IngestionRow.expired)
    with database.transaction() as connection:
        erases_jobs = connection.scalar(select(IngestionRow.erases_jobs).where(*this))
        if erases_jobs is None:
            return None
        # Take the newest jobs first, since they may still be running.
        newest = its_jobs.order_by(JobRow.id.desc())
        job_ids = connection.scalars(
            newest.limit(JOBS_A_PART if erases_jobs else _ROWS_A_PART)
        ).all()
    if job_ids and erases_jobs:
        return erase_jobs(database, job_ids)
    with database.transaction() as connection:
        if job_ids:
            # Only detach the jobs from the ingestion. They stay until their own retention ends.
            detach = update(JobRow).where(JobRow.id.in_(job_ids)).values(ingestion_id=None)
            connection.execute(detach)
            return []
        some = ItemRow.id == func.any(func.array(its_items.correlate(None).scalar_subquery()))
        if connection.execute(
            delete(ItemRow).filter_by(ingestion_id=ingestion_id).where(some)
        ).rowcount:
            return []
        connection.execute(delete(IngestionRow).where(*this))
    return None
