"""The dashboard's sign-in sessions. Only a token's digest is stored."""

from sqlalchemy import delete, select
from sqlalchemy.dialects.postgresql import insert

from omnispool.store.database import Database, now
from omnispool.store.keys import KEY_COLUMNS, ApiKey, digest
from omnispool.store.tables import SessionRow


def start_session(database: Database, token: str, key: ApiKey, seconds: float) -> None:
    """Stores a session, and removes those that have expired."""
    with database.transaction() as connection:
        connection.execute(delete(SessionRow).where(SessionRow.expires_at < now()))
        connection.execute(
            insert(SessionRow).values(digest=digest(token), key_id=key.id, expires_at=now(seconds))
        )


def find_session(database: Database, token: str) -> ApiKey | None:
    """Returns the key of a session that has not expired."""
    current = (SessionRow.digest == digest(token), SessionRow.expires_at > now())
    with database.transaction() as connection:
        row = connection.execute(select(*KEY_COLUMNS).join(SessionRow).where(*current)).first()
    return ApiKey(*row) if row else None


def end_session(database: Database, token: str) -> None:
    with database.transaction() as connection:
        connection.execute(delete(SessionRow).filter_by(digest=digest(token)))
