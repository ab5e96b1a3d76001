"""Finding an ingestion's objects, in a prefix or a manifest."""

import io
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from omnispool.admission import MAX_METADATA_BYTES, check_source
from omnispool.choosing import Chooser, name_in_manifest, output_name
from omnispool.errors import Code, PassingFault, PermanentFault, Refusal
from omnispool.objects import ListedObject
from omnispool.store.ingestions import listing as store
from omnispool.store.ingestions.items import fail_item
from omnispool.store.ingestions.listing import Listing, ListingLost
from omnispool.store.ingestions.plan import Item, Plan, digest_of
from omnispool.store.ingestions.records import get_ingestion
from omnispool.text import storable
from omnispool.uris import S3Uri, check_s3_source, is_private
from omnispool_worker.scheduler.ingestions.collecting import write_summary
from omnispool_worker.scheduler.ingestions.context import Context, canonical_fields
from omnispool_worker.scheduler.ingestions.manifests import read_manifest

_ROWS_A_PAGE = 2000
_MANIFEST_BLOCK_BYTES = 4 * 1024 * 1024


def list_next(context: Context) -> None:
    """Take up one ingestion whose listing is due, and go on until it is done or stopped."""
    settings, database = context.settings, context.database
    listing = store.take_listing(database, settings.lease_seconds)
    if listing is None:
        return
    plan, cursor, started = listing.plan, listing.cursor, time.monotonic()
    with suppress(ListingLost):
        try:
            if cursor.prefix is None and not cursor.after_line:
                # So that an output that cannot be written fails now, and not after the work.
                write_summary(context, plan, get_ingestion(database, plan.id, None))
            for items in (_manifest_pages if plan.request.manifest else _prefix_pages)(
                context, listing
            ):
                store.save_page(database, listing, items, settings.lease_seconds)
        except (PermanentFault, PassingFault) as error:
            if plan.request.watch and isinstance(error, PassingFault):
                raise  # it is taken up again when its lease runs out
            store.finish_pass(database, listing, None, error)
            return
        # A large prefix is listed less often, so that watching takes at most half the time.
        pause = max(settings.watch_seconds, time.monotonic() - started)
        store.finish_pass(database, listing, pause if plan.request.watch else None)


def _prefix_pages(context: Context, listing: Listing) -> Iterator[list[Item]]:
    plan, cursor = listing.plan, listing.cursor
    bucket, prefix = S3Uri.parse(plan.request.source or "")
    if cursor.prefix is None:
        # `calls` means the folder if there is one, and not `calls-2019/` as well.
        folder = S3Uri(bucket, f"{prefix}/")
        is_folder = prefix[-1:] not in ("", "/") and context.objects.list_page(folder, "")[0]
        cursor.prefix = folder.key if is_folder else prefix
    chooser, more = Chooser(plan.request), True
    while more:
        found, more = context.objects.list_page(S3Uri(bucket, cursor.prefix), cursor.after_key)
        items = []
        for entry in found:
            uri, name = str(S3Uri(bucket, entry.key)), entry.key[cursor.prefix.rfind("/") + 1 :]
            if is_private(S3Uri(bucket, entry.key), context.settings, plan.owner):
                continue
            if reason := chooser.reason_to_skip(uri, name):
                cursor.passed_over[reason] += 1
            else:
                items.append(_listed_item(context, plan, entry, uri, name))
        cursor.after_key = found[-1].key if found else cursor.after_key
        yield items


def _listed_item(context: Context, plan: Plan, entry: ListedObject, uri: str, name: str) -> Item:
    item = Item(
        storable(uri),
        storable(output_name(name)),
        identity=digest_of(uri, entry.etag, entry.written_at.isoformat()),
        state="planned" if plan.request.dry_run else "pending",
        version=entry.etag,
        size=entry.size,
    )
    try:
        check_s3_source(uri, context.settings, "source", owner=plan.owner)
    except Refusal as refusal:
        fail_item(item, refusal, "invalid")
    return item


class _ManifestFile(io.RawIOBase):
    """Read by range, and always from the version that listing began with."""

    def __init__(self, context: Context, listing: Listing) -> None:
        self._objects, self._cursor = context.objects, listing.cursor
        self._uri = S3Uri.parse(listing.plan.request.manifest or "")
        self._position, self._size = 0, 1
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # Text is read 8 kB at a time, past any buffer above, so the block is kept here.
        if not self._unread and self._position < self._size:
            version = self._cursor.manifest_version
            part = self._objects.read(self._uri, self._position, _MANIFEST_BLOCK_BYTES, version)
            self._cursor.manifest_version, self._size = part.etag, part.object_size
            self._position += len(part.data)
            self._unread = memoryview(part.data)
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


def _manifest_pages(context: Context, listing: Listing) -> Iterator[list[Item]]:
    plan, cursor = listing.plan, listing.cursor
    manifest, chooser = S3Uri.parse(plan.request.manifest or ""), Chooser(plan.request)
    check_fields = lru_cache(1024)(
        partial(context.spec_for, plan, "", deployed=context.deployed_models())
    )
    rows = read_manifest(io.BufferedReader(_ManifestFile(context, listing)))
    while page := list(islice(rows, _ROWS_A_PAGE)):
        items = []
        for line, row in page:
            if line <= cursor.after_line:
                continue
            uri = row.pop("uri", None) if isinstance(row, dict) else None
            try:
                if isinstance(row, Refusal):
                    raise row
                if not isinstance(uri, str):
                    raise Refusal(Code.INVALID_REQUEST, "It has no `uri`.")
                check_source(uri, context.settings, "uri")
                name = name_in_manifest(uri, manifest)
                if reason := chooser.reason_to_skip(uri, name):
                    cursor.passed_over[reason] += 1
                    continue
                fields = canonical_fields(row)
                # Notes differ from row to row, and only their size can be wrong.
                if fields and len(fields) < MAX_METADATA_BYTES / 2:
                    check_fields(json.dumps(json.loads(fields) | {"metadata": {}}))
                else:
                    check_fields(fields)
                items.append(Item(uri, name, digest_of(name), line=line, fields=fields))
            except Refusal as refusal:
                item = Item(uri if isinstance(uri, str) else "", "", digest_of(line), line=line)
                error = Refusal(refusal.code, f"Line {line} of the manifest: {refusal.message}")
                items.append(fail_item(item, error, "invalid"))
        cursor.after_line = max(cursor.after_line, page[-1][0])
        yield items  # even if empty, as it renews the lease
