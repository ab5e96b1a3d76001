"""The record of uploads whose parts go straight to S3."""

from dataclasses import asdict, dataclass, fields
from datetime import datetime

from sqlalchemy import delete, func, insert, select, update

from omnispool.errors import Code, Refusal
from omnispool.storage.multipart import Part
from omnispool.store.database import Database, now
from omnispool.store.tables import DirectUploadRow

MAX_UNFINISHED_FOR_AN_OWNER = 1000


@dataclass(frozen=True)
class StoredUpload:
    """Holds what is needed to sign, join or drop an upload's parts."""

    id: str
    owner: str
    key: str
    multipart_id: str
    size: int
    part_size: int
    expires_at: datetime
    completed: bool = False

    @property
    def parts(self) -> list[Part]:
        """Lists the parts that make the file."""
        offsets = enumerate(range(0, self.size, self.part_size), 1)
        return [Part(number, min(self.part_size, self.size - at)) for number, at in offsets]


_COLUMNS = [getattr(DirectUploadRow, field.name) for field in fields(StoredUpload)]


def check_room(database: Database, owner: str) -> None:
    """Refuses an owner who has too many uploads that are neither completed nor dropped."""
    unfinished = select(func.count()).where(
        DirectUploadRow.owner == owner, ~DirectUploadRow.completed
    )
    with database.transaction() as connection:
        if connection.execute(unfinished).scalar_one() >= MAX_UNFINISHED_FOR_AN_OWNER:
            message = f"An owner may have {MAX_UNFINISHED_FOR_AN_OWNER} unfinished uploads."
            raise Refusal(Code.BACKLOG_FULL, message, retry_after=60)


def add_upload(database: Database, upload: StoredUpload) -> None:
    """Records an upload that S3 has begun."""
    with database.transaction() as connection:
        connection.execute(insert(DirectUploadRow).values(asdict(upload)))


def find_upload(database: Database, upload_id: str, visible_owner: str | None) -> StoredUpload:
    """Returns the upload, or refuses if the caller cannot see it or it has expired."""
    query = select(*_COLUMNS).filter_by(id=upload_id).where(DirectUploadRow.expires_at > now())
    with database.transaction() as connection:
        row = connection.execute(
            query if visible_owner is None else query.filter_by(owner=visible_owner)
        ).first()
    if row is None:
        message = (
            f"There is no upload {upload_id[:100]!r} that this key can see, or it has expired."
        )
        raise Refusal(Code.NOT_FOUND, message)
    return StoredUpload(*row)


def mark_completed(database: Database, upload_id: str) -> None:
    """Notes that the parts have been joined."""
    with database.transaction() as connection:
        connection.execute(update(DirectUploadRow).filter_by(id=upload_id).values(completed=True))


def expired_uploads(database: Database, limit: int) -> list[StoredUpload]:
    """Returns some of the uploads whose URLs no longer work."""
    query = select(*_COLUMNS).where(DirectUploadRow.expires_at <= now()).limit(limit)
    with database.transaction() as connection:
        return [StoredUpload(*row) for row in connection.execute(query)]


def is_recorded(database: Database, multipart_id: str, key: str) -> bool:
    """Says whether this is one of these uploads, which have their own time to be completed."""
    query = select(DirectUploadRow.id).filter_by(multipart_id=multipart_id, key=key)
    with database.transaction() as connection:
        return connection.execute(query).first() is not None


def forget_upload(database: Database, upload_id: str) -> None:
    """Removes the record. What is in S3 is the caller's to remove."""
    with database.transaction() as connection:
        connection.execute(delete(DirectUploadRow).filter_by(id=upload_id))
