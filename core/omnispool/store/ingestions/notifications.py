"""Objects named in S3's event notifications, kept until the scheduler has looked them up."""

from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import Connection, Row, delete, exists, func, select, tuple_, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, Refusal
from omnispool.ingestions.spec import IngestionSpec, Item, digest_of
from omnispool.schemas.ingestions import EventReceipt
from omnispool.storage.uris import S3Uri
from omnispool.store.database import Database
from omnispool.store.ingestions.listing import add_items
from omnispool.store.ingestions.records import change, find, spec_of
from omnispool.store.tables import AnnouncedObjectRow, IngestionRow


class Notification(NamedTuple):
    """Names an object that a watch was notified of. `repeats` rises with each further event."""

    digest: UUID
    repeats: int
    key: str


def notify_watch(
    database: Database, ingestion_id: str, visible_owner: str | None, events: list[list[S3Uri]]
) -> EventReceipt:
    """Records for one watch the events' objects that are under its prefix."""
    with database.transaction() as connection:
        row = _open_watch(connection, ingestion_id, visible_owner)
        added = _add(connection, row, [uri for event in events for uri in event])
    accepted = sum(not added.isdisjoint(event) for event in events)
    return EventReceipt(accepted=accepted, ignored=len(events) - accepted)


def check_takes_events(database: Database, ingestion_id: str, visible_owner: str | None) -> None:
    """Refuses unless the ingestion is an unfinished watch that the caller may see."""
    with database.transaction() as connection:
        _open_watch(connection, ingestion_id, visible_owner)


def _open_watch(connection: Connection, ingestion_id: str, visible_owner: str | None) -> Row[Any]:
    row = find(connection, ingestion_id, visible_owner)
    if not row.request.get("watch") or row.finished_at:
        problem = f"is {row.status}" if row.request.get("watch") else "has no `watch`"
        raise Refusal(Code.WRONG_STATUS, f"The ingestion {problem}, so it takes no events.")
    return row


def notify_all_watches(database: Database, uris: Collection[S3Uri]) -> None:
    """Records each object for every unfinished watch whose prefix it is under."""
    is_watch = IngestionRow.request["watch"].as_boolean()
    is_open = IngestionRow.status.in_(("running", "paused"))
    with database.transaction() as connection:
        watches = select(IngestionRow).where(is_open, is_watch).order_by(IngestionRow.id)
        for row in connection.execute(watches).all():
            _add(connection, row, uris)


def _add(connection: Connection, watch: Row[Any], uris: Collection[S3Uri]) -> set[S3Uri]:
    bucket, prefix = S3Uri.parse(watch.request["source"])
    prefix = watch.listing.get("prefix") or prefix
    under = {uri for uri in uris if uri.bucket == bucket and uri.key.startswith(prefix)}
    if under:
        # Update the ingestion before its notifications. The scheduler locks them in the same order,
        # which avoids a deadlock.
        unmarked = update(IngestionRow).filter_by(id=watch.id, has_events=False)
        connection.execute(unmarked.values(has_events=True))
        connection.execute(
            insert(AnnouncedObjectRow).on_conflict_do_update(
                index_elements=["ingestion_id", "digest"],
                set_={"repeats": AnnouncedObjectRow.repeats + 1},
            ),
            [
                {"ingestion_id": watch.id, "digest": digest, "key": key}
                for digest, key in sorted((digest_of(uri.key), uri.key) for uri in under)
            ],
        )
    return under


def watches_with_notifications(database: Database) -> list[tuple[IngestionSpec, str]]:
    """Returns each running watch that has notifications, with its prefix.

    A watch is left out until its first listing has decided whether its source names a folder.
    """
    has_some = exists().where(AnnouncedObjectRow.ingestion_id == IngestionRow.id)
    query = select(IngestionRow).where(IngestionRow.status == "running", has_some)
    with database.transaction() as connection:
        rows = connection.execute(query).all()
    found = [(spec_of(row), row.listing.get("prefix")) for row in rows]
    return [(spec, prefix) for spec, prefix in found if prefix is not None]


def next_notifications(database: Database, spec: IngestionSpec, limit: int) -> list[Notification]:
    """Returns a random sample, so that one object that keeps failing cannot block the others."""
    table = AnnouncedObjectRow
    some = select(table.digest, table.repeats, table.key).filter_by(ingestion_id=spec.id)
    query = select(some.limit(10 * limit).subquery()).order_by(func.random()).limit(limit)
    with database.transaction() as connection:
        return [Notification(*row) for row in connection.execute(query)]


def settle_notifications(
    database: Database, spec: IngestionSpec, looked_at: list[Notification], items: list[Item]
) -> None:
    """Adds the items found through S3 event notifications, and deletes those in `looked_at`.

    A notification is kept if another event for its object has arrived since it was read.
    """
    table, versions = AnnouncedObjectRow, [(each.digest, each.repeats) for each in looked_at]
    with database.transaction() as connection:
        row = find(connection, spec.id, lock=True)
        if row.finished_at:
            return
        change(connection, row, add_items(connection, spec, items))
        # Skip a notification that a new event has locked. Its object is looked up once more.
        done = (
            select(table.digest)
            .where(table.ingestion_id == spec.id, tuple_(table.digest, table.repeats).in_(versions))
            .with_for_update(skip_locked=True)
        )
        connection.execute(
            delete(table).where(table.ingestion_id == spec.id, table.digest.in_(done))
        )
