"""Changing and revoking API keys, and pausing the watching ingestions that depend on them."""

from sqlalchemy import func, select, update

from omnispool.errors import Code, Refusal
from omnispool.jobs.rights import admit_key_request, apply_key_changes
from omnispool.schemas.keys import KeyChanges, KeySettings
from omnispool.settings import Settings
from omnispool.store.database import Database, now
from omnispool.store.ingestions.watch_keys import follow_changed_key, pause_watches_of_dead_keys
from omnispool.store.keys import KEY_COLUMNS, ApiKey
from omnispool.store.tables import KeyRow


def update_key(database: Database, settings: Settings, key_id: str, changes: KeyChanges) -> ApiKey:
    """Changes a key, and pauses any of its watches that loses a right which it needs."""
    admitted = admit_key_request(changes, settings)
    with database.transaction() as connection:
        this_key = select(*KEY_COLUMNS).filter_by(id=key_id)
        row = connection.execute(this_key.with_for_update(key_share=True)).first()
        if row is None:
            raise _no_such_key(key_id)
        if row.revoked_at:
            raise Refusal(Code.WRONG_STATUS, f"{key_id} has been revoked. Make a new key.")
        changed = apply_key_changes(KeySettings(**row._asdict()), admitted)
        statement = update(KeyRow).filter_by(id=key_id).values(changed.model_dump())
        key = ApiKey(*connection.execute(statement.returning(*KEY_COLUMNS)).one())
        follow_changed_key(connection, key, settings)
    return key


def revoke_key(database: Database, key_id: str) -> None:
    with database.transaction() as connection:
        revoked = connection.execute(
            update(KeyRow)
            .where(KeyRow.id == key_id)
            .values(revoked_at=func.coalesce(KeyRow.revoked_at, now()))
        )
    if not revoked.rowcount:
        raise _no_such_key(key_id)
    pause_watches_of_dead_keys(database)


def _no_such_key(key_id: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"There is no key {key_id[:100]!r}. See: omnispool keys list")
