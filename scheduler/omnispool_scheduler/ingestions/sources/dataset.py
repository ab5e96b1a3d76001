"""Ingestions of a data set: rows whose media is inside it or beside it, in one file or many."""

import time
from collections.abc import Callable, Iterator
from itertools import chain

import msgspec

from omnispool.datasets.column_types import note_types
from omnispool.datasets.paths import resolve
from omnispool.datasets.readers import reader_for
from omnispool.datasets.rows import DatasetRow, Member, WrongColumns, damaged
from omnispool.errors import Code, PermanentFault, Refusal, TransientFault
from omnispool.ingestions.spec import Item
from omnispool.jobs.admission import check_source
from omnispool.schemas.requests import ByteRange, JobSpec, StoredInput
from omnispool.storage.failures import StoreUnavailable
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions.items import fail_item
from omnispool.store.ingestions.listing import Listing
from omnispool.store.ingestions.packs import packed_places
from omnispool_scheduler.ingestions.datasets.recognition import data_files, name_in_prefix
from omnispool_scheduler.ingestions.datasets.row_items import RowItems
from omnispool_scheduler.ingestions.object_reader import StoredFile
from omnispool_scheduler.ingestions.sources.rows import ROWS_A_PAGE, RowSource

_CHARACTERS_A_PAGE = 8 * 1024**2
# A page of items is saved after this long, even if it is not full, so that jobs start soon. Listing
# a tar archive is slow, since it takes many S3 requests, one after another.
_SECONDS_A_PAGE = 1


class DatasetSource(RowSource):
    """Treats a row's other columns as data, not job options. A damaged file fails alone."""

    # Maps an item's id to where its media was copied from its Parquet file. `make_jobs` sets it.
    _packed: dict[int, ByteRange | None]

    def list_pages(self, listing: Listing) -> Iterator[list[Item]]:
        cursor, keep_alive = listing.cursor, self.lease_keeper(listing)
        if cursor.prefix is None:
            if cursor.after_line or not cursor.after_key:
                cursor.after_key = self.spec.source_uri.key
                yield from self._pages_of(listing, self.spec.source_uri, None, keep_alive)
            return
        files = data_files(self.context, listing, cursor.skipped, keep_alive)
        if cursor.after_line:
            begun = S3Uri(self.spec.source_uri.bucket, cursor.after_key)
            files = chain([(begun, name_in_prefix(begun.key, cursor.prefix))], files)
        for uri, shard in files:
            cursor.after_key = uri.key
            yield from self._pages_of(listing, uri, shard, keep_alive)

    def _pages_of(
        self, listing: Listing, uri: S3Uri, shard: str | None, keep_alive: Callable[[], None]
    ) -> Iterator[list[Item]]:
        cursor, maker = listing.cursor, RowItems(self, uri, shard, listing.cursor.skipped)
        items: list[Item] = []
        rows = characters = 0
        save_by = time.monotonic() + _SECONDS_A_PAGE
        try:
            for row in self._rows_of(listing, uri, keep_alive):
                cursor.after_line, rows = row.number, rows + 1
                if item := maker.item_of(row, cursor.manifest_version or ""):
                    items.append(item)
                    characters += len(item.columns or "")
                is_due = time.monotonic() > save_by
                if rows >= ROWS_A_PAGE or characters > _CHARACTERS_A_PAGE or is_due:
                    yield self._checked_if_first(listing, items)
                    items, rows, characters = [], 0, 0
                    save_by = time.monotonic() + _SECONDS_A_PAGE
        except (Refusal, PermanentFault, TransientFault) as fault:
            # If no row has been read and the fault concerns the whole data set, fail the listing,
            # so that the user can mend the data set and retry the ingestion.
            is_first = not (cursor.has_rows or cursor.after_line)
            is_of_all = shard is None or isinstance(fault, WrongColumns)
            if isinstance(fault, StoreUnavailable) or (is_first and is_of_all):
                raise
            unread = PermanentFault(fault.code, f"{fault.message} No more of the file was read.")
            items.append(maker.failed_item(DatasetRow(cursor.after_line + 1), unread))
        items = self._checked_if_first(listing, items)
        # Line 0 tells a resumed listing that the file named by `after_key` is finished.
        cursor.after_line = 0
        yield items

    def _rows_of(
        self, listing: Listing, uri: S3Uri, keep_alive: Callable[[], None]
    ) -> Iterator[DatasetRow]:
        context, spec, cursor = self.context, self.spec, listing.cursor
        after = cursor.after_line
        check_source(str(uri), context.settings, "manifest", spec.owner, spec.rights)
        file = StoredFile(
            context.objects, uri, cursor.manifest_version if after else None, keep_alive
        )
        cursor.manifest_version = file.etag
        reader = reader_for(file, self.chosen)
        if reader is None:
            raise damaged("Its layout is unknown. Name its column of media in `columns.media`.")
        for row in reader.rows(after):
            if row.number > after:
                note_types(cursor.column_types, row.columns, reader.types)
                yield row

    def _checked_if_first(self, listing: Listing, items: list[Item]) -> list[Item]:
        cursor = listing.cursor
        if not cursor.has_rows and any(item.columns != "{}" or item.name for item in items):
            self.check_columns(cursor.column_types)
            cursor.has_rows = True
        return items

    def make_jobs(self, items: list[Item]) -> bool:
        """Leaves an item pending until its media has been copied out of its Parquet file."""
        context, members = self.context, {item.id for item in items if awaits_a_pack(item)}
        if members:
            self._packed = packed_places(
                context.database, self.spec, context.objects.bucket, members
            )
        items = [item for item in items if item.id not in members or item.id in self._packed]
        return bool(items) and super().make_jobs(items)

    def look_up_versions(self, items: list[Item]) -> list[Item]:
        """Looks up only external media. Embedded media has its file's ETag, checked when read."""
        spec, settings = self.spec, self.context.settings
        for item in (item for item in items if item.member):
            # Check access again, since the ingestion may have been retried with another API key.
            try:
                check_source(member_of(item).file, settings, "manifest", spec.owner, spec.rights)
            except Refusal as refusal:
                fail_item(item, refusal)
        return super().look_up_versions([item for item in items if not item.member])

    def job_spec_for(self, item: Item, deployed: list[str]) -> JobSpec:
        job = super().job_spec_for(item, deployed)
        if item.member:
            job.inputs = [self._input_of(item, member_of(item))]
        return job

    def _input_of(self, item: Item, member: Member) -> StoredInput:
        if member.offset is not None:
            place = {"uri": member.file, "etag": item.version, "offset": member.offset}
            return StoredInput(uri=item.uri, place=ByteRange(**place, length=member.length))
        if packed := self._packed[item.id]:
            return StoredInput(uri=item.uri, place=packed)
        if not member.path:
            raise Refusal(Code.EMPTY_FILE, f"{place_of(item)}: It has no media.")
        uri = resolve(member.path, S3Uri.parse(member.file))
        check_source(uri, self.context.settings, "uri", self.spec.owner, self.spec.rights)
        # The media is outside the data set's file, so that file's ETag cannot show whether it has
        # changed. An item without a version is never skipped as already done.
        item.version = None
        return StoredInput(uri=uri)


def member_of(item: Item) -> Member:
    return msgspec.json.decode(item.member or "", type=Member)


def awaits_a_pack(item: Item) -> bool:
    return item.member is not None and member_of(item).row_group is not None


def place_of(item: Item) -> str:
    return f"Row {item.line} of {item.shard or member_of(item).file.rpartition('/')[2]}"
