"""Ingestions of the objects and URLs that a manifest file in S3 names, one to a row."""

import io
import json
import time
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from sqlalchemy import Connection

from omnispool.errors import Code, PermanentFault, Refusal, TransientFault
from omnispool.ingestions.inventories import InventoryRow
from omnispool.ingestions.manifest_reader import read_manifest
from omnispool.ingestions.manifest_rows import Row
from omnispool.ingestions.object_filter import ObjectFilter, name_in_manifest
from omnispool.ingestions.skips import OLD_VERSION, SkipCounter
from omnispool.ingestions.spec import VERSION_ID, IngestionSpec, Item, digest_of, models_of
from omnispool.jobs.admission import MAX_METADATA_BYTES, check_source
from omnispool.jobs.answer_schemas import check_schemas
from omnispool.schemas.requests import JOB_SCHEME
from omnispool.storage.failures import StoreUnavailable
from omnispool.storage.objects import ObjectHead
from omnispool.storage.uris import S3Uri, check_s3_source
from omnispool.store.ingestions.items import fail_item
from omnispool.store.ingestions.listing import Cursor, Listing, save_page, without_exact_repeats
from omnispool_scheduler.ingestions.context import IngestionContext, canonical_fields
from omnispool_scheduler.ingestions.object_reader import open_object
from omnispool_scheduler.ingestions.sources.objects import ObjectSource

_ROWS_A_PAGE = 2000


class ManifestSource(ObjectSource):
    """Makes an item of each row. A bad row fails alone, and a repeated row is skipped."""

    def list_pages(self, listing: Listing) -> Iterator[list[Item]]:
        cursor, seconds_between_saves = listing.cursor, self.context.settings.lease_seconds / 4
        checker = _RowChecker(self.context, self.spec, cursor.skipped)
        rows = self._read_rows(listing, seconds_between_saves)
        while page := list(islice(rows, _ROWS_A_PAGE)):
            items: list[Item] = []
            save_by = time.monotonic() + seconds_between_saves
            for line, row in page:
                if line > cursor.after_line and (item := checker.item_of(line, row)):
                    items.append(item)
                if items and time.monotonic() > save_by:  # a row's own schema can be slow to check
                    cursor.after_line = line
                    yield items
                    items, save_by = [], time.monotonic() + seconds_between_saves
            cursor.after_line = max(cursor.after_line, page[-1][0])
            yield items

    def resolve_duplicates(self, connection: Connection, duplicates: list[Item]) -> list[Item]:
        """Gives a different row whose output name is taken a name of its own."""
        different = without_exact_repeats(connection, self.spec.id, duplicates)
        for item in different:
            item.name += f"~{digest_of(item.uri, item.fields).hex[:12]}"
            item.identity = digest_of(item.name)
        return different

    def look_up_versions(self, items: list[Item]) -> list[Item]:
        list(self.context.s3_calls.map(self._look_up_version, items))
        return items

    def _look_up_version(self, item: Item) -> None:
        """A URL has no version that can be trusted. It gets none, and so is never skipped."""
        context, spec = self.context, self.spec
        try:
            # The row was checked when it was listed, but a retry may have changed the API key.
            check_source(item.uri, context.settings, "uri", spec.owner, spec.rights)
            if item.uri.startswith("s3://"):
                head = context.objects.head(S3Uri.parse(item.uri))
                _check_named_version(item, head)
                item.version, item.size = head.etag, head.size
        except StoreUnavailable:
            raise  # the item stays pending
        except (Refusal, PermanentFault, TransientFault) as fault:
            fail_item(item, fault)

    def _read_rows(self, listing: Listing, seconds_between_saves: float) -> Iterator[Row]:
        context, cursor, renewed_at = self.context, listing.cursor, time.monotonic()

        def renew_lease() -> None:
            nonlocal renewed_at
            if time.monotonic() - renewed_at > seconds_between_saves:
                save_page(context.database, listing, [], context.settings.lease_seconds)
                renewed_at = time.monotonic()

        if not cursor.after_line:
            cursor.manifest_version = None  # no row is used yet, so a retry may read a fixed file
        open_manifest = partial(open_object, context, self.spec.source_uri, cursor)
        return read_manifest(open_manifest, self._open_inventory_file, renew_lease)

    def _open_inventory_file(self, uri: str) -> io.BufferedReader:
        try:
            check_s3_source(uri, self.context.settings, "manifest", rights=self.spec.rights)
        except Refusal as refusal:
            raise PermanentFault(Code(refusal.code), refusal.message) from None
        # S3 never changes an inventory's files, so their versions are not saved with the cursor.
        return open_object(self.context, S3Uri.parse(uri), Cursor())


class _RowChecker:
    """Checks a manifest's rows as the API would check their jobs, and turns them into items."""

    def __init__(
        self, context: IngestionContext, spec: IngestionSpec, skipped: SkipCounter
    ) -> None:
        self._context, self._spec, self._skipped = context, spec, skipped
        self._filter, self._deployed = ObjectFilter(spec.request), context.deployed_models()
        self._cached_check = lru_cache(1024)(self._check_fields)

    def item_of(self, line: int, row: dict[str, Any] | Refusal) -> Item | None:
        """Returns the row's item, which is `invalid` if the row is bad, or None to skip the row."""
        uri = row.pop("uri", None) if isinstance(row, dict) else None
        try:
            if isinstance(row, Refusal):
                raise row
            if not isinstance(uri, str):
                raise Refusal(Code.INVALID_REQUEST, "It has no `uri`.")
            return self._checked_item(line, uri, row)
        except Refusal as refusal:
            item = Item(uri if isinstance(uri, str) else "", "", digest_of(line), line=line)
            error = Refusal(refusal.code, f"Line {line} of the manifest: {refusal.message}")
            return fail_item(item, error, "invalid")

    def _checked_item(self, line: int, uri: str, row: dict[str, Any]) -> Item | None:
        spec = self._spec
        if isinstance(row, InventoryRow):
            # Filtered before rights are checked, as an inventory may list more than the key reads.
            name = name_in_manifest(uri, spec.source_uri)
            reason = self._filter.reason_to_skip(uri, name, True)
            if reason or not row.is_current:
                self._skipped.add(reason or OLD_VERSION, name)
                return None
        check_source(uri, self._context.settings, "uri", spec.owner, spec.rights)
        name = name_in_manifest(uri, spec.source_uri)
        if reason := self._filter.reason_to_skip(uri, name):
            self._skipped.add(reason, name)
            return None
        fields = checked = canonical_fields(row)
        # Metadata differs from row to row and would defeat the cache. Only its size can be wrong.
        if fields and len(fields) < MAX_METADATA_BYTES / 2:
            checked = json.dumps(json.loads(fields) | {"metadata": {}})
        models = self._cached_check(JOB_SCHEME if uri.startswith(JOB_SCHEME) else "", checked)
        if isinstance(row, InventoryRow) and row.version_id:  # such a row has no other field
            fields = json.dumps({VERSION_ID: row.version_id})
        return Item(uri, name, digest_of(name), line=line, fields=fields, models=models)

    def _check_fields(self, scheme: str, fields: str | None) -> str:
        """Refuses a row's bad fields, or returns the models that its job needs."""
        job = self._context.job_spec_for(self._spec, scheme, fields, self._deployed)
        check_schemas(job)
        return models_of(job)


def _check_named_version(item: Item, head: ObjectHead) -> None:
    """A job reads only the current version, so a row that names another must not get one."""
    # An inventory may have an ETag in that cell, which looks like some stores' version ids.
    if (named := item.named_version) and named not in (head.version_id, head.etag.strip('"')):
        raise PermanentFault(
            Code.INPUT_CHANGED,
            f"Line {item.line} of the manifest names version {named[:100]!r} of {item.uri}, which "
            "is not the current one. Copy that version to a key of its own and name that, or "
            "leave the version out to read the current one.",
        )
