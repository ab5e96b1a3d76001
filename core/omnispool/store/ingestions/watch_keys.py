"""Pausing a watch when the key that it runs under stops working, or loses a right it needs."""

from sqlalchemy import Connection, select

from omnispool.errors import Code, Refusal
from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool.store.ingestions import controls
from omnispool.store.keys import IS_VALID, ApiKey
from omnispool.store.tables import IngestionRow, KeyRow

_OPEN_WATCHES = (
    select(IngestionRow)
    .where(IngestionRow.status.in_(("running", "paused")), IngestionRow.paused_because.is_(None))
    .where(IngestionRow.request["watch"].as_boolean(), IngestionRow.key_id.is_not(None))
    .order_by(IngestionRow.id)
    .with_for_update(key_share=True, of=IngestionRow)
)
_ADVICE = "Resume the watch with a key that may run it."


def pause_watches_of_dead_keys(database: Database) -> None:
    """Pauses each watch whose key has been revoked or erased, or has expired."""
    its_key = KeyRow.id == IngestionRow.key_id
    has_expired = select(KeyRow.id).where(its_key, KeyRow.revoked_at.is_(None)).exists()
    query = _OPEN_WATCHES.where(~select(KeyRow.id).where(its_key, IS_VALID).exists())
    with database.transaction() as connection:
        for watch in connection.execute(query.add_columns(has_expired.label("has_expired"))).all():
            fate = "has expired" if watch.has_expired else "has been revoked"
            because = Refusal(Code.UNAUTHORIZED, f"Its key {watch.key_id} {fate}. {_ADVICE}")
            controls.pause_locked(connection, watch, because)


def follow_changed_key(connection: Connection, key: ApiKey, settings: Settings) -> None:
    """Gives a key's watches its new rights, and pauses those that it may no longer run."""
    for watch in connection.execute(_OPEN_WATCHES.where(IngestionRow.key_id == key.id)).all():
        try:
            if key.scope or key.visible_owner not in (None, watch.owner):
                raise Refusal(Code.OUT_OF_SCOPE, "It may not run this watch.")
            controls.move_to_key(connection, settings, watch, key)
        except Refusal as refusal:
            message = f"Its key {key.id} has been changed. {refusal.message.rstrip('.')}. {_ADVICE}"
            controls.pause_locked(connection, watch, Refusal(refusal.code, message))
