"""The record of uploads whose parts go straight to S3."""

from dataclasses import asdict, dataclass, fields
from datetime import datetime

from sqlalchemy import delete, func, insert, select, update

from omnispool.errors import Code, Refusal
from omnispool.storage.multipart import Part
from omnispool.storage.uris import direct_upload_of
from omnispool.store.database import Database, now
from omnispool.store.keys import ApiKey, check_not_being_erased
from omnispool.store.tables import DirectUploadRow

MAX_UNFINISHED_FOR_AN_OWNER = 1000


@dataclass(frozen=True)
class StoredUpload:
    id: str
    owner: str
    key: str
    multipart_id: str
    size: int
    part_size: int
    expires_at: datetime
    completed: bool = False
    # If an API key with a `scope` started the upload, this is its id. Such a key may use only its
    # own uploads.
    made_by: str | None = None

    @property
    def parts(self) -> list[Part]:
        offsets = enumerate(range(0, self.size, self.part_size), 1)
        return [Part(number, min(self.part_size, self.size - at)) for number, at in offsets]


_COLUMNS = [getattr(DirectUploadRow, field.name) for field in fields(StoredUpload)]


def check_room(database: Database, owner: str) -> None:
    """Refuses an owner who has too many unfinished uploads."""
    unfinished = select(func.count()).where(
        DirectUploadRow.owner == owner, ~DirectUploadRow.completed
    )
    with database.transaction() as connection:
        if connection.execute(unfinished).scalar_one() >= MAX_UNFINISHED_FOR_AN_OWNER:
            message = f"An owner may have {MAX_UNFINISHED_FOR_AN_OWNER} unfinished uploads."
            raise Refusal(Code.BACKLOG_FULL, message, retry_after=60)


def add_upload(database: Database, upload: StoredUpload) -> None:
    with database.transaction() as connection:
        check_not_being_erased(connection, upload.owner)
        connection.execute(insert(DirectUploadRow).values(asdict(upload)))


def find_upload(
    database: Database, upload_id: str, visible_owner: str | None, made_by: str | None
) -> StoredUpload:
    """Returns the upload, or refuses if the caller cannot see it or it has expired."""
    query = select(*_COLUMNS).filter_by(id=upload_id).where(DirectUploadRow.expires_at > now())
    if visible_owner is not None:
        query = query.filter_by(owner=visible_owner)
    with database.transaction() as connection:
        row = connection.execute(query.filter_by(made_by=made_by) if made_by else query).first()
    if row is None:
        message = (
            f"There is no upload {upload_id[:100]!r} that this key can see, or it has expired."
        )
        raise Refusal(Code.NOT_FOUND, message)
    return StoredUpload(*row)


def is_made_by(database: Database, key: ApiKey, object_key: str) -> bool:
    upload_id = (direct_upload_of(object_key) or "").rstrip("/").rpartition("/")[2]
    query = select(DirectUploadRow.id).filter_by(id=upload_id, key=object_key, made_by=key.id)
    with database.transaction() as connection:
        return connection.scalar(query) is not None


def unfinished_of(database: Database, owner: str) -> set[tuple[str, str]]:
    """Returns the S3 key and multipart id of each of an owner's unfinished uploads."""
    query = select(DirectUploadRow.key, DirectUploadRow.multipart_id).filter_by(owner=owner)
    with database.transaction() as connection:
        return {
            (row[0], row[1]) for row in connection.execute(query.where(~DirectUploadRow.completed))
        }


def mark_completed(database: Database, upload_id: str) -> None:
    with database.transaction() as connection:
        connection.execute(update(DirectUploadRow).filter_by(id=upload_id).values(completed=True))


def expired_uploads(database: Database, limit: int) -> list[StoredUpload]:
    query = select(*_COLUMNS).where(DirectUploadRow.expires_at <= now()).limit(limit)
    with database.transaction() as connection:
        return [StoredUpload(*row) for row in connection.execute(query)]


def is_recorded(database: Database, multipart_id: str, key: str) -> bool:
    """Says whether a multipart upload is a direct upload, which has its own expiry time."""
    query = select(DirectUploadRow.id).filter_by(multipart_id=multipart_id, key=key)
    with database.transaction() as connection:
        return connection.execute(query).first() is not None


def forget_upload(database: Database, upload_id: str) -> None:
    """Deletes the upload's row. The caller must delete its data from S3."""
    with database.transaction() as connection:
        connection.execute(delete(DirectUploadRow).filter_by(id=upload_id))


def forget_uploads_under(database: Database, owner: str, prefix: str, *, whole_key: bool) -> None:
    """Deletes the rows of completed uploads whose files were deleted through the folders API."""
    key = DirectUploadRow.key
    chosen = key == prefix if whole_key else key.startswith(prefix, autoescape=True)
    with database.transaction() as connection:
        connection.execute(
            delete(DirectUploadRow).filter_by(owner=owner, completed=True).where(chosen)
        )
