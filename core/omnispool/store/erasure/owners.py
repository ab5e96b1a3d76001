"""Erasing all of an owner's data, except the totals of its usage."""

from sqlalchemy import delete, exists, func, select, update

from omnispool.errors import Code, Refusal
from omnispool.schemas.keys import OwnerState
from omnispool.store.database import Database, change_in_batches, now
from omnispool.store.erasure.ingestions import JOBS_A_PART, hide
from omnispool.store.erasure.jobs import erase_jobs
from omnispool.store.files import delete_files
from omnispool.store.tables import (
    BacklogRow,
    DeliveryRow,
    DirectUploadRow,
    FileRow,
    IdempotencyRow,
    IngestionRow,
    JobRow,
    KeyRow,
    OutputRow,
    OwnerRow,
    SessionRow,
    UsageDayRow,
    UsageEntryRow,
    VoiceRow,
)


def owner_state(database: Database, owner: str) -> OwnerState:
    has_usage = select(
        exists().where(UsageDayRow.owner == owner) | exists().where(UsageEntryRow.owner == owner)
    )
    with database.transaction() as connection:
        is_being_erased = connection.scalar(select(OwnerRow.is_being_erased).filter_by(name=owner))
        if is_being_erased is not None:
            return OwnerState(owner=owner, status="erasing" if is_being_erased else "active")
        if connection.scalar(has_usage):
            return OwnerState(owner=owner, status="erased")
    message = f"There is no owner {owner[:200]!r}, or it has been erased."
    raise Refusal(Code.NOT_FOUND, message)


def begin_erasing(database: Database, owner: str, asking_key_id: str) -> OwnerState:
    """Revokes the owner's keys and marks the owner for the scheduler to erase.

    The calling key is spared, so that an admin who erases its own owner is not locked out.
    """
    with database.transaction() as connection:
        # This lock waits for the transactions that have passed `check_not_being_erased`.
        if connection.scalar(select(OwnerRow.name).filter_by(name=owner).with_for_update()):
            connection.execute(update(OwnerRow).filter_by(name=owner).values(is_being_erased=True))
            its_keys = update(KeyRow).where(KeyRow.owner == owner, KeyRow.id != asking_key_id)
            connection.execute(its_keys.values(revoked_at=func.coalesce(KeyRow.revoked_at, now())))
            return OwnerState(owner=owner, status="erasing")
    return owner_state(database, owner)


def owners_being_erased(database: Database) -> list[str]:
    with database.transaction() as connection:
        return list(connection.scalars(select(OwnerRow.name).where(OwnerRow.is_being_erased)))


def erase_some_work(database: Database, owner: str) -> bool:
    """Erases some of the owner's jobs and ingestions, and says whether it had any left."""
    ingestions = (
        select(IngestionRow).filter_by(owner=owner, expired=False).order_by(IngestionRow.id)
    )
    jobs = select(JobRow.id).where(JobRow.owner == owner).order_by(JobRow.id.desc())
    with database.transaction() as connection:
        # Check that the owner is still marked for erasure. Another scheduler may have finished
        # erasing it, and a new owner may since have taken the same name.
        marked = select(OwnerRow.name).filter_by(name=owner, is_being_erased=True)
        if not connection.scalar(marked.with_for_update(read=True)):
            return True
        for row in connection.execute(
            ingestions.limit(JOBS_A_PART).with_for_update(key_share=True)
        ).all():
            hide(connection, row, erases_jobs=True)
        job_ids = connection.scalars(jobs.limit(JOBS_A_PART)).all()
        has_ingestions = connection.scalar(select(exists().where(IngestionRow.owner == owner)))
        delete_files(connection, FileRow.owner == owner)
    erase_jobs(database, job_ids)
    return bool(job_ids or has_ingestions)


def finish_erasing(database: Database, owner: str) -> None:
    """Deletes the owner's remaining rows. Call it once its jobs and S3 objects are gone."""
    is_marked = exists().where(OwnerRow.name == owner, OwnerRow.is_being_erased)
    for table in (OutputRow, DeliveryRow, IdempotencyRow, DirectUploadRow, VoiceRow):
        change_in_batches(database, delete(table), table.owner == owner, is_marked)
    revoked = select(KeyRow.id).where(KeyRow.owner == owner, KeyRow.revoked_at.is_not(None))
    with database.transaction() as connection:
        marked = update(OwnerRow).filter_by(name=owner, is_being_erased=True)
        if not connection.execute(marked.values(is_being_erased=False)).rowcount:
            return
        key_ids = connection.scalars(revoked).all()
        for holder in (SessionRow, BacklogRow):
            connection.execute(delete(holder).where(holder.key_id == func.any(key_ids)))
        connection.execute(delete(KeyRow).where(KeyRow.id == func.any(key_ids)))
        has_a_key = exists().where(KeyRow.owner == owner)
        connection.execute(delete(OwnerRow).filter_by(name=owner).where(~has_a_key))
