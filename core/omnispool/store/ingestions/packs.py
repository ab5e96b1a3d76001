"""Packs: copies of the media in Parquet rows, which last only until those rows' jobs have ended.

Parquet compresses many rows together, so a job cannot read just its own. The scheduler reads each
row group once, shortly before it is due, and stores its media where jobs can read it by range.
"""

from collections.abc import Collection

from sqlalchemy import Connection, delete, func, insert, select, text, update

from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.requests import ByteRange
from omnispool.storage.uris import S3Uri
from omnispool.store.database import Database, now
from omnispool.store.erasure.cleanups import Cleanup, add_cleanups
from omnispool.store.ingestions.records import change, find
from omnispool.store.tables import IngestionRow, PackRow

# Maps an item's id to the offset and length of its media in a pack, or to None if it has no media.
Places = dict[int, tuple[int, int] | None]

_FIRST_UNPACKED = text("""
    SELECT min(id) FROM (
        SELECT id, member, sum(weight) OVER (ORDER BY id) - weight AS bytes_before
        FROM ingestion_items WHERE ingestion_id = :id AND state = 'pending'
        ORDER BY id LIMIT :rows
    ) AS next_items
    WHERE member::json -> 'row_group' IS NOT NULL AND bytes_before <= :size AND id::text NOT IN (
        SELECT json_object_keys(places) FROM ingestion_packs WHERE ingestion_id = :id
    )
""")
_USED_PACKS = text("""
    SELECT key FROM ingestion_packs WHERE ingestion_id = :id AND NOT EXISTS (
        SELECT FROM json_object_keys(places) AS packed (item), LATERAL (
            SELECT state FROM ingestion_items WHERE ingestion_id = :id AND id = item::bigint LIMIT 1
        ) AS found
        WHERE state IN ('pending', 'active')
    )
""")


def packed_places(
    database: Database, spec: IngestionSpec, bucket: str, item_ids: Collection[int]
) -> dict[int, ByteRange | None]:
    """Returns the byte range of each packed item's media, or None if its row has no media."""
    with database.transaction() as connection:
        packs = connection.execute(select(PackRow).filter_by(ingestion_id=spec.id)).all()
    found: dict[int, ByteRange | None] = {}
    for pack in packs:
        where = {"uri": str(S3Uri(bucket, pack.key)), "etag": pack.etag}
        for item_id in pack.places.keys() & map(str, item_ids):
            place = pack.places[item_id]
            found[int(item_id)] = place and ByteRange(**where, offset=place[0], length=place[1])
    return found


def first_unpacked(database: Database, spec: IngestionSpec, rows: int, size: int) -> int | None:
    """Returns the id of the first item whose media has yet to be copied from Parquet to a pack.

    It looks at only the next `rows` pending items, and no further ahead than `size` bytes.
    """
    with database.transaction() as connection:
        first: int | None = connection.scalar(
            _FIRST_UNPACKED, {"id": spec.id, "rows": rows, "size": size}
        )
    return first


def packed_items(database: Database, spec: IngestionSpec) -> set[int]:
    ids = select(func.json_object_keys(PackRow.places)).where(PackRow.ingestion_id == spec.id)
    with database.transaction() as connection:
        return set(map(int, connection.scalars(ids)))


def take_turn(database: Database, spec: IngestionSpec, seconds: float) -> bool:
    """Tries to reserve the ingestion's packing for `seconds`. Packing a row twice does no harm."""
    is_free = func.coalesce(IngestionRow.packing_until <= now(), True)
    taking = update(IngestionRow).filter_by(id=spec.id).where(is_free)
    with database.transaction() as connection:
        return connection.execute(taking.values(packing_until=now(seconds))).rowcount > 0


def keep_turn(database: Database, spec: IngestionSpec, seconds: float) -> None:
    with database.transaction() as connection:
        change(connection, find(connection, spec.id, lock=True), packing_until=now(seconds))


def add_pack(database: Database, spec: IngestionSpec, key: str, etag: str, places: Places) -> None:
    """Records a stored pack, or has it removed if the ingestion has ended or been erased."""
    this = select(IngestionRow.id).filter_by(id=spec.id, finished_at=None)
    with database.transaction() as connection:
        if connection.scalar(this.with_for_update(key_share=True)):
            pack = {"key": key, "ingestion_id": spec.id, "etag": etag, "places": places}
            connection.execute(insert(PackRow).values(pack))
        else:
            add_cleanups(connection, [key])


def drop_used_packs(database: Database, spec: IngestionSpec) -> None:
    """Drops each pack that has no pending or active item left."""
    with database.transaction() as connection:
        if connection.scalar(_USED_PACKS, {"id": spec.id}):
            # Lock the ingestion and query again, since a retry may just have made an item pending.
            find(connection, spec.id, lock=True)
            drop_packs(connection, spec.id, connection.scalars(_USED_PACKS, {"id": spec.id}).all())


def drop_packs(
    connection: Connection, ingestion_id: str, keys: Collection[str] | None = None
) -> list[Cleanup]:
    """Drops these packs of a locked ingestion, or all, and queues the removal of their objects."""
    packs = delete(PackRow).filter_by(ingestion_id=ingestion_id)
    packs = packs if keys is None else packs.where(PackRow.key.in_(keys))
    return add_cleanups(connection, connection.scalars(packs.returning(PackRow.key)).all())
