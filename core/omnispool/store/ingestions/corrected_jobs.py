"""The corrected jobs whose files and outputs are still to be written again."""

from sqlalchemy import delete, select, update

from omnispool.errors import OmnispoolError
from omnispool.ingestions.spec import IngestionSpec, Item
from omnispool.storage.uris import result_prefix
from omnispool.store.database import Database, now
from omnispool.store.erasure.cleanups import add_cleanups
from omnispool.store.ingestions.records import spec_of
from omnispool.store.jobs.corrections import queue_rewriting
from omnispool.store.jobs.state_changes import change_job, lock_job
from omnispool.store.tables import CorrectedJobRow, IngestionRow, ItemRow, JobRow

_RETRY_SECONDS = 60


def take_next(database: Database) -> str | None:
    """Claims a job whose files are due to be rewritten. Without `finish`, it is soon due again."""
    due = select(CorrectedJobRow.job_id).where(CorrectedJobRow.due_at <= now())
    first = due.order_by(CorrectedJobRow.due_at).limit(1).with_for_update(skip_locked=True)
    taken = update(CorrectedJobRow).where(CorrectedJobRow.job_id == first.scalar_subquery())
    with database.transaction() as connection:
        later = taken.values(due_at=now(_RETRY_SECONDS))
        return connection.scalar(later.returning(CorrectedJobRow.job_id))


def items_of(database: Database, job_id: str) -> list[tuple[IngestionSpec, Item]]:
    items = (
        select(ItemRow)
        .filter_by(job_id=job_id)
        .where(ItemRow.state.in_(("succeeded", "reused", "active")))
    )
    with database.transaction() as connection:
        found = []
        for item in connection.execute(items.order_by(ItemRow.id.desc())).all():
            ingestion = select(IngestionRow).filter_by(id=item.ingestion_id, expired=False)
            if row := connection.execute(ingestion.where(IngestionRow.kind != "batch")).first():
                found.append((spec_of(row), Item(item.uri, item.name, item.identity)))
    return found


def finish(
    database: Database,
    job_id: str,
    version: int,
    ingestion_ids: set[str],
    faults: list[OmnispoolError],
) -> None:
    """Records that this version's files are written, and makes the ingestions' summaries due."""
    with database.transaction() as connection:
        ended = update(IngestionRow).where(IngestionRow.finished_at.is_not(None))
        connection.execute(ended.where(IngestionRow.id.in_(ingestion_ids)).values(summary_due=True))
    with database.transaction() as connection:
        lock_job(connection, job_id)
        latest = connection.scalar(select(JobRow.result_version).filter_by(id=job_id))
        if latest is None:
            # The job was erased while its files were being written, so delete any that were left.
            add_cleanups(connection, [result_prefix(job_id)])
        elif latest != version:  # corrected again, and we may have overwritten newer files
            queue_rewriting(connection, job_id)
        else:
            connection.execute(delete(CorrectedJobRow).filter_by(job_id=job_id))
        for fault in faults:
            change_job(connection, JobRow.id == job_id, "output_not_rewritten", fault, id=job_id)
