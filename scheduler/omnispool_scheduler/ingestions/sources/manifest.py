"""Ingestions of the objects and URLs that a manifest file in S3 names, one to a row."""

import io
import json
import time
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from omnispool.datasets.column_types import note_types
from omnispool.datasets.paths import resolve
from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.ingestions.inventories import InventoryRow
from omnispool.ingestions.manifest_reader import read_manifest
from omnispool.ingestions.manifest_rows import Row
from omnispool.ingestions.object_filter import ObjectFilter, name_in_manifest
from omnispool.ingestions.skips import OLD_VERSION, SkipCounter
from omnispool.ingestions.spec import VERSION_ID, Item, digest_of, models_of
from omnispool.jobs.admission import MAX_METADATA_BYTES, check_source
from omnispool.jobs.answer_schemas import check_schemas
from omnispool.schemas.requests import JOB_SCHEME
from omnispool.storage.uris import S3Uri, check_s3_source, without_secrets
from omnispool.store.ingestions.items import fail_item
from omnispool.store.ingestions.listing import Cursor, Listing
from omnispool_scheduler.ingestions.context import canonical_fields
from omnispool_scheduler.ingestions.datasets.recognition import recognise_dataset
from omnispool_scheduler.ingestions.object_reader import open_object
from omnispool_scheduler.ingestions.sources.rows import ROWS_A_PAGE, RowSource, columns_as_json


class ManifestSource(RowSource):
    """Reads a manifest with a `uri` column, whose other columns may be options of its jobs."""

    def turns_out_another_kind(self, listing: Listing) -> bool:
        return recognise_dataset(self.context, listing, self.lease_keeper(listing))

    def list_pages(self, listing: Listing) -> Iterator[list[Item]]:
        cursor, seconds_between_saves = listing.cursor, self.context.settings.lease_seconds / 4
        checker = _RowChecker(self, cursor.skipped)
        rows = self._read_rows(listing)
        while page := list(islice(rows, ROWS_A_PAGE)):
            good_rows = [row for _, row in page if isinstance(row, dict)]
            if good_rows and not cursor.after_line:
                self.check_columns({name: None for row in good_rows for name in _values_of(row)})
            for row in good_rows:
                note_types(cursor.column_types, _notes_of(row), {})
            items: list[Item] = []
            save_by = time.monotonic() + seconds_between_saves
            for line, each in page:
                if line > cursor.after_line and (item := checker.item_of(line, each)):
                    items.append(item)
                # Save a part of the page before the lease runs out: rows with their own JSON
                # schemas can be slow to check.
                if items and time.monotonic() > save_by:
                    cursor.after_line = line
                    yield items
                    items, save_by = [], time.monotonic() + seconds_between_saves
            cursor.after_line = max(cursor.after_line, page[-1][0])
            yield items

    def _read_rows(self, listing: Listing) -> Iterator[Row]:
        cursor = listing.cursor
        if not cursor.after_line:
            # No row has been saved yet, so a retry may read a newer, corrected manifest.
            cursor.manifest_version = None
        open_manifest = partial(open_object, self.context, self.spec.source_uri, cursor)
        return read_manifest(open_manifest, self._open_inventory_file, self.lease_keeper(listing))

    def _open_inventory_file(self, uri: str) -> io.BufferedReader:
        try:
            check_s3_source(uri, self.context.settings, "manifest", rights=self.spec.rights)
        except Refusal as refusal:
            raise PermanentFault(Code(refusal.code), refusal.message) from None
        # S3 never changes an inventory's files, so their versions are not saved with the cursor.
        return open_object(self.context, S3Uri.parse(uri), Cursor())


def _notes_of(row: dict[str, Any]) -> dict[str, Any]:
    return notes if isinstance(notes := row.get("metadata"), dict) else {}


def _values_of(row: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name != "metadata"} | _notes_of(row)


class _RowChecker:
    """Checks a manifest's rows as the API would check their jobs, and turns them into items."""

    def __init__(self, source: RowSource, skipped: SkipCounter) -> None:
        self._source, self._context, self._spec = source, source.context, source.spec
        self._filter, self._deployed = (
            ObjectFilter(self._spec.request),
            self._context.deployed_models(),
        )
        self._cached_check, self._skipped = lru_cache(1024)(self._check_fields), skipped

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
            item.columns = columns_as_json(row.get("metadata")) if isinstance(row, dict) else None
            error = Refusal(refusal.code, f"Line {line} of the manifest: {refusal.message}")
            return fail_item(item, error, "invalid")

    def _checked_item(self, line: int, address: str, row: dict[str, Any]) -> Item | None:
        source, spec = self._source, self._spec
        uri = resolve(address, spec.source_uri)
        if isinstance(row, InventoryRow):
            # Filter before checking rights: an inventory may list objects that the API key may not
            # read, and an excluded object must not fail.
            name = name_in_manifest(uri, spec.source_uri)
            reason = self._filter.reason_to_skip(uri, name, True)
            if reason or not row.is_current:
                self._skipped.add(reason or OLD_VERSION, name)
                return None
        check_source(uri, self._context.settings, "uri", spec.owner, spec.rights)
        name = source.name_of(address, uri)
        if reason := self._filter.reason_to_skip(uri, name):
            self._skipped.add(reason, name)
            return None
        name, filled = source.name_by_id(_notes_of(row)) or name, {}
        if source.templates.columns:  # a blank cell is not among a row's fields
            values = dict.fromkeys(source.templates.columns) | _values_of(row)
            filled = source.templates.fields_for(values | {"uri": without_secrets(address)})
        fields = checked = canonical_fields(filled | row)
        # Check the fields without their metadata, which differs from row to row and would defeat
        # the cache of checks. Metadata can only be invalid by being too large.
        if fields and len(fields) < MAX_METADATA_BYTES / 2:
            checked = json.dumps(json.loads(fields) | {"metadata": {}})
        models = self._cached_check(JOB_SCHEME if uri.startswith(JOB_SCHEME) else "", checked)
        # An S3 Inventory row has no job options, so overwriting `fields` loses nothing.
        if isinstance(row, InventoryRow) and row.version_id:
            fields = json.dumps({VERSION_ID: row.version_id})
        return Item(uri, name, digest_of(name), line=line, fields=fields, models=models, weight=1)

    def _check_fields(self, scheme: str, fields: str | None) -> str:
        """Refuses a row's bad fields, or returns the models that its job needs."""
        job = self._context.job_spec_for(self._spec, scheme, fields, self._deployed)
        check_schemas(job)
        return models_of(job)
