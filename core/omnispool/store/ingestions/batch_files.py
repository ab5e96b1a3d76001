"""The record of a batch's output and error files, which are made from its jobs' results."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select, update

from omnispool.ingestions.spec import IngestionSpec, digest_of
from omnispool.openai.batches import BatchState, batch_id_of
from omnispool.storage.uris import file_key
from omnispool.store.database import Database
from omnispool.store.erasure.cleanups import Cleanup, add_cleanups
from omnispool.store.files import delete_files, put_file
from omnispool.store.ingestions.outcomes import item_pages
from omnispool.store.ingestions.records import change, find, spec_of
from omnispool.store.tables import FileRow, IngestionRow, JobRow

KINDS = ("output", "error")


class Content(NamedTuple):
    """Names the stored S3 object that is to be the content of a batch's output or error file."""

    id: str
    size: int


def _outcome(row: Row[Any]) -> str:
    """Returns a digest of the batch's run and counts, to detect out-of-date result files."""
    return digest_of(row.run, row.tally).hex


def ended_lines(database: Database, spec: IngestionSpec) -> Iterator[list[Row[Any]]]:
    """Yields the batch's items in file order, in pages whose results fit in memory."""
    wants_words = JobRow.spec["words"].as_boolean().label("wants_words")
    return item_pages(database, spec.id, [wants_words])


def state_to_write(database: Database, spec: IngestionSpec) -> BatchState | None:
    """Returns the state from which to write the batch's result files, or None if up to date."""
    with database.transaction() as connection:
        row = find(connection, spec.id)
    if row.batch["written_for"] == _outcome(row):
        return None
    started = {"written_for": _outcome(row), "finalizing_at": int(time.time())}
    return BatchState.model_validate(row.batch | started)


def note_files(
    database: Database, spec: IngestionSpec, contents: dict[str, Content], written: BatchState
) -> None:
    """Records new result files, unless another scheduler already has or the batch was retried."""
    with database.transaction() as connection:
        row = find(connection, spec.id, lock=True)
        if written.written_for != _outcome(row) or row.batch["written_for"] == _outcome(row):
            return
        state: dict[str, Any] = {"output_file_id": None, "error_file_id": None}
        state |= {
            f"{kind}_file_id": _add(connection, row, kind, contents[kind]) for kind in contents
        }
        state |= written.model_dump(include={"written_for", "finalizing_at", "usage"})
        change(connection, row, batch=row.batch | state | {"finalized_at": int(time.time())})
        if written.erasures != row.batch["erasures"]:
            withdraw_files(connection, row.id)


def _add(connection: Connection, batch: Row[Any], kind: str, content: Content) -> str:
    return put_file(
        connection,
        content.id,
        batch.batch["output_seconds"],
        owner=batch.owner,
        ingestion_id=batch.id,
        filename=f"{batch_id_of(batch.id)}_{kind}.jsonl",
        purpose="batch_output",
        size=content.size,
    ).id


def withdraw_files(connection: Connection, ingestion_id: str) -> list[Cleanup]:
    """Deletes the content of a locked batch's result files, because one of its jobs was erased.

    The latest run's files keep their ids, and the scheduler writes them again without that job. An
    earlier run's files cannot be rebuilt, so they are deleted.
    """
    row = find(connection, ingestion_id)
    change(connection, row, batch=row.batch | {"erasures": row.batch["erasures"] + 1})
    its_files = FileRow.ingestion_id == row.id
    cleanups = delete_files(connection, its_files, FileRow.id.not_in(_latest_files(row)))
    contents = connection.scalars(select(FileRow.content_id).where(its_files)).all()
    connection.execute(update(FileRow).where(its_files).values(content_id=None))
    return cleanups + add_cleanups(connection, [file_key(each) for each in contents if each])


def _latest_files(row: Row[Any]) -> list[str]:
    file_ids = [row.batch[f"{kind}_file_id"] for kind in KINDS]
    return list(filter(None, file_ids)) if row.batch["written_for"] == _outcome(row) else []


def batches_with_withdrawn_files(database: Database) -> list[IngestionSpec]:
    withdrawn = select(FileRow.ingestion_id).where(FileRow.content_id.is_(None))
    query = select(IngestionRow).where(IngestionRow.id.in_(withdrawn), ~IngestionRow.expired)
    with database.transaction() as connection:
        return [spec_of(row) for row in connection.execute(query)]


def restore_files(
    database: Database, spec: IngestionSpec, contents: dict[str, Content], written: BatchState
) -> None:
    """Gives the withdrawn files their new content, unless another job has been erased meanwhile."""
    with database.transaction() as connection:
        row = find(connection, spec.id, lock=True)
        latest = _latest_files(row)
        withdrawn = (FileRow.ingestion_id == row.id, FileRow.content_id.is_(None))
        # Files that were written before the batch was retried cannot be rebuilt, so delete them.
        delete_files(connection, *withdrawn, FileRow.id.not_in(latest))
        now = BatchState.model_validate(row.batch)
        if not latest or (now.erasures, now.written_for) != (written.erasures, written.written_for):
            return
        added = {}
        for kind, content in contents.items():
            if file_id := row.batch[f"{kind}_file_id"]:
                restored = update(FileRow).where(*withdrawn, FileRow.id == file_id)
                connection.execute(restored.values(content_id=content.id, size=content.size))
            elif content.size:
                added[f"{kind}_file_id"] = _add(connection, row, kind, content)
        change(connection, row, batch=row.batch | added)
