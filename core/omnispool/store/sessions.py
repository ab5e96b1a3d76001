"""Who is signed in to the dashboard. Only a token's digest is stored."""

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.dialects.postgresql import insert

from omnispool.store.database import Database, now
from omnispool.store.keys import KEY_COLUMNS, ApiKey, digest, digest_of_limited, is_limited
from omnispool.store.tables import SessionRow


def start_session(database: Database, token: str, key: ApiKey, seconds: float) -> None:
    """Stores a session, and removes those that have expired."""
    stored = digest_of_limited(token) if is_limited(key) else digest(token)
    with database.transaction() as connection:
        connection.execute(delete(SessionRow).where(SessionRow.expires_at < now()))
        connection.execute(
            insert(SessionRow).values(digest=stored, key_id=key.id, expires_at=now(seconds))
        )


def _has_token(token: str) -> ColumnElement[bool]:
    return SessionRow.digest.in_([digest(token), digest_of_limited(token)])


def find_session(database: Database, token: str) -> ApiKey | None:
    """Returns the key of a session that has not expired."""
    current = (_has_token(token), SessionRow.expires_at > now())
    with database.transaction() as connection:
        row = connection.execute(select(*KEY_COLUMNS).join(SessionRow).where(*current)).first()
    return ApiKey(*row) if row else None


def end_session(database: Database, token: str) -> None:
    """Removes a session."""
    with database.transaction() as connection:
        connection.execute(delete(SessionRow).where(_has_token(token)))
