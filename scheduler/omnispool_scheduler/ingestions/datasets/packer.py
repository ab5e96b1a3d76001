"""Copying media out of Parquet files into packs, a little ahead of the jobs that will read it.

A pack is an S3 object that holds many rows' media end to end, so that a job can read a byte range.
"""

import secrets
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from cachetools import TTLCache

from omnispool.datasets.parquet import ParquetReader
from omnispool.errors import PermanentFault, TransientFault
from omnispool.ingestions.spec import IngestionSpec, Item
from omnispool.storage.failures import StoreUnavailable
from omnispool.storage.uris import PACKS, S3Uri
from omnispool.store.ingestions import items as store
from omnispool.store.ingestions import packs
from omnispool.store.ingestions.records import get_ingestion
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.object_reader import StoredFile
from omnispool_scheduler.ingestions.sources.dataset import awaits_a_pack, member_of, place_of

# A Parquet row group's media is copied into packs once one of its rows is within both this many
# rows and this many bytes of the front of the pending items.
_ROWS_AHEAD, _BYTES_AHEAD = 512, 1024**3
# These limit one pack, an S3 object with the media of several rows. Packs are small, since one slow
# job keeps its whole pack from being removed.
_ROWS_A_PACK, _BYTES_A_PACK = 500, 64 * 1024**2

# Readers are cached, so that a Parquet file's footer is not fetched again for each row group.
_readers: TTLCache[tuple[str, str, str | None], ParquetReader] = TTLCache(16, ttl=600)


def pack(context: IngestionContext, spec: IngestionSpec) -> bool:
    """Packs the ingestion's next row group, if that is due. Returns True if it did."""
    if spec.kind != "dataset" or spec.request.dry_run:
        return False
    database = context.database
    packs.drop_used_packs(database, spec)
    if not _first_due(context, spec) or not packs.take_turn(
        database, spec, context.settings.lease_seconds
    ):
        return False
    try:
        items = _row_group_due(context, spec)  # check again: another scheduler may have packed it
        if items:
            _pack_row_group(context, spec, items)
        return bool(items)
    finally:
        packs.keep_turn(database, spec, 0)


def _first_due(context: IngestionContext, spec: IngestionSpec) -> int | None:
    return packs.first_unpacked(context.database, spec, _ROWS_AHEAD, _BYTES_AHEAD)


def _row_group_due(context: IngestionContext, spec: IngestionSpec) -> list[Item]:
    """Returns the unpacked items of the next row group, or none until all of it has been listed."""
    database, first_id = context.database, _first_due(context, spec)
    if first_id is None:
        return []
    is_listing, packed = (
        get_ingestion(database, spec.id, None).listing,
        packs.packed_items(database, spec),
    )
    pending = store.pending_members(database, spec, first_id)
    groups = (items for _, items in groupby(pending, _group_of))
    first = list(next(groups, []))
    is_whole = next(groups, None) is not None or not is_listing
    return [item for item in first if is_whole and item.id not in packed and awaits_a_pack(item)]


def _group_of(item: Item) -> tuple[str, int | None] | None:
    return (member_of(item).file, member_of(item).row_group) if item.member else None


def _pack_row_group(context: IngestionContext, spec: IngestionSpec, items: list[Item]) -> None:
    database, objects = context.database, context.objects
    keep_turn = partial(packs.keep_turn, database, spec, context.settings.lease_seconds)
    first, rows = member_of(items[0]), [member_of(item).row for item in items]
    with tempfile.NamedTemporaryFile() as media:
        try:
            if (key := (spec.id, first.file, items[0].version)) not in _readers:
                file = StoredFile(objects, S3Uri.parse(first.file), items[0].version, keep_turn)
                columns = spec.request.columns
                _readers[key] = ParquetReader(file, columns.media if columns else None)
            lengths = _readers[key].copy_media(first.row_group or 0, rows, media)
        except StoreUnavailable:
            raise
        except (PermanentFault, TransientFault) as fault:
            for item in items:
                store.fail_item(item, PermanentFault(fault.code, f"{place_of(item)}: {fault}"))
            store.start_items(database, spec, items, store.JobPlan())
            return
        for places, size in _in_packs(items, lengths):
            keep_turn()
            uri = S3Uri(objects.bucket, f"{PACKS}{spec.id}/{secrets.token_hex(8)}")
            objects.put(uri.key, media.read(size), "application/octet-stream")
            packs.add_pack(database, spec, uri.key, objects.head(uri).etag, places)


def _in_packs(items: list[Item], lengths: list[int | None]) -> Iterator[tuple[packs.Places, int]]:
    """Splits items into packs. Yields each pack's (offset, length) by item id, and its size."""
    places, size = packs.Places(), 0
    for item, length in zip(items, lengths, strict=True):
        places[item.id] = None if length is None else (size, length)
        size += length or 0
        if len(places) == _ROWS_A_PACK or size >= _BYTES_A_PACK or item is items[-1]:
            yield places, size
            places, size = packs.Places(), 0
