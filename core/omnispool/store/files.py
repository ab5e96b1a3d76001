"""The rows of the OpenAI Files API, which holds batches' inputs and outputs."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, delete, exists, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, Refusal
from omnispool.schemas.batches import File, FilePage
from omnispool.storage.uris import file_key
from omnispool.store.database import Database, now
from omnispool.store.erasure.cleanups import Cleanup, add_cleanups
from omnispool.store.keys import check_not_being_erased
from omnispool.store.paging import read_page
from omnispool.store.tables import FileRow, IngestionRow

_IS_IN_USE = exists().where(
    or_(IngestionRow.status == "running", IngestionRow.status == "paused"),
    IngestionRow.batch["input_file_id"].as_string() == FileRow.id,
)


def _visible(visible_owner: str | None) -> ColumnElement[bool]:
    is_current = FileRow.expires_at > now()
    return is_current if visible_owner is None else and_(is_current, FileRow.owner == visible_owner)


def _described(row: Row[Any]) -> File:
    times = {name: int(getattr(row, name).timestamp()) for name in ("created_at", "expires_at")}
    return File(id=row.id, bytes=row.size, filename=row.filename, purpose=row.purpose, **times)


def _no_such_file(file_id: str) -> Refusal:
    message = f"There is no file {file_id[:100]!r} that this key can see, or it has expired."
    return Refusal(Code.NOT_FOUND, message)


def put_file(connection: Connection, file_id: str, seconds: int, **columns: Any) -> File:
    """Records a file whose content is already in S3. It expires after `seconds`."""
    columns = {"content_id": file_id} | columns
    added = insert(FileRow).values(id=file_id, expires_at=now(seconds), **columns)
    return _described(connection.execute(added.returning(FileRow)).one())


def add_file(database: Database, file_id: str, seconds: int, **columns: Any) -> File:
    with database.transaction() as connection:
        check_not_being_erased(connection, columns["owner"])
        return put_file(connection, file_id, seconds, **columns)


def _find(database: Database, file_id: str, visible_owner: str | None) -> Row[Any]:
    query = select(FileRow).filter_by(id=file_id).where(_visible(visible_owner))
    with database.transaction() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise _no_such_file(file_id)
    return row


def get_file(database: Database, file_id: str, visible_owner: str | None) -> File:
    return _described(_find(database, file_id, visible_owner))


def content_key(database: Database, file_id: str, visible_owner: str | None) -> str | None:
    """Returns a file's S3 key, or None while the file is rewritten to leave out an erased job."""
    content_id = _find(database, file_id, visible_owner).content_id
    return file_key(content_id) if content_id else None


def list_files(
    database: Database,
    visible_owner: str | None,
    purpose: str,
    oldest_first: bool,
    limit: int,
    after: str,
) -> FilePage:
    query = select(FileRow).where(_visible(visible_owner))
    query = query.order_by(FileRow.id if oldest_first else FileRow.id.desc())
    if purpose:
        query = query.where(FileRow.purpose == purpose)
    if after:
        query = query.where(FileRow.id > after if oldest_first else FileRow.id < after)
    with database.transaction() as connection:
        return FilePage(**read_page(connection, query, FileRow.id, limit, _described))


def erase_file(database: Database, file_id: str, visible_owner: str | None) -> list[Cleanup]:
    """Hides a file at once, and deletes it unless an unfinished batch reads it."""
    expire = update(FileRow).filter_by(id=file_id).where(_visible(visible_owner))
    with database.transaction() as connection:
        if not connection.execute(expire.values(expires_at=now())).rowcount:
            raise _no_such_file(file_id)
        return delete_files(connection, FileRow.id == file_id, ~_IS_IN_USE)


def forget_expired_files(database: Database, limit: int) -> bool:
    """Deletes some expired files that no batch reads. Returns whether it found any."""
    expired = select(FileRow.id).where(FileRow.expires_at <= now(), ~_IS_IN_USE).limit(limit)
    with database.transaction() as connection:
        file_ids = connection.scalars(expired).all()
        delete_files(connection, FileRow.id.in_(file_ids))
    return bool(file_ids)


def delete_files(connection: Connection, *which: ColumnElement[bool]) -> list[Cleanup]:
    """Deletes the matching files' rows, and returns the cleanups for their S3 objects."""
    contents = connection.scalars(delete(FileRow).where(*which).returning(FileRow.content_id))
    return add_cleanups(connection, [file_key(each) for each in contents.all() if each])
