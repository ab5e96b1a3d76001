"""The record of batches' inputs and outputs."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, delete, exists, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, Refusal
from omnispool.schemas.batches import File, FilePage
from omnispool.store.database import Database, now
from omnispool.store.paging import page_fields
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
    """Records a file whose content is in S3, for this many seconds."""
    added = insert(FileRow).values(id=file_id, expires_at=now(seconds), **columns)
    return _described(connection.execute(added.returning(FileRow)).one())


def add_file(database: Database, file_id: str, seconds: int, **columns: Any) -> File:
    """Does that in a transaction of its own."""
    with database.transaction() as connection:
        return put_file(connection, file_id, seconds, **columns)


def get_file(database: Database, file_id: str, visible_owner: str | None) -> File:
    """Returns one file, or refuses if the caller cannot see it."""
    with database.transaction() as connection:
        row = connection.execute(
            select(FileRow).filter_by(id=file_id).where(_visible(visible_owner))
        ).first()
    if row is None:
        raise _no_such_file(file_id)
    return _described(row)


def list_files(
    database: Database,
    visible_owner: str | None,
    purpose: str,
    oldest_first: bool,
    limit: int,
    after: str,
) -> FilePage:
    """Returns one page of files."""
    query = select(FileRow).where(_visible(visible_owner)).limit(limit + 1)
    query = query.order_by(FileRow.id if oldest_first else FileRow.id.desc())
    if purpose:
        query = query.where(FileRow.purpose == purpose)
    if after:
        query = query.where(FileRow.id > after if oldest_first else FileRow.id < after)
    with database.transaction() as connection:
        rows = connection.execute(query).all()
    return FilePage(**page_fields(rows, limit, _described))


def expire_file(database: Database, file_id: str, visible_owner: str | None) -> bool:
    """Hides a file from now on, and says whether a batch still needs its content."""
    expire = (
        update(FileRow)
        .filter_by(id=file_id)
        .where(_visible(visible_owner))
        .values(expires_at=now())
    )
    with database.transaction() as connection:
        if not connection.execute(expire).rowcount:
            raise _no_such_file(file_id)
        return bool(connection.scalar(select(FileRow.id).filter_by(id=file_id).where(_IS_IN_USE)))


def forget_expired_files(database: Database, limit: int) -> list[str]:
    """Removes the rows of some that no batch needs. Their objects are the caller's to remove."""
    expired = select(FileRow.id).where(FileRow.expires_at <= now(), ~_IS_IN_USE).limit(limit)
    with database.transaction() as connection:
        file_ids = connection.scalars(expired).all()
        connection.execute(delete(FileRow).where(FileRow.id.in_(file_ids)))
    return list(file_ids)


def existing_files(database: Database, file_ids: Collection[str]) -> set[str]:
    """Returns those of these files that have a row."""
    with database.transaction() as connection:
        return set(connection.scalars(select(FileRow.id).where(FileRow.id.in_(file_ids))))
