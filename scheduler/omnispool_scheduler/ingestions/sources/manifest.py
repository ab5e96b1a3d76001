"""A manifest in S3 as pages of items."""

import io
import json
import time
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.ingestions.inventories import InventoryRow
from omnispool.ingestions.manifest_reader import read_manifest
from omnispool.ingestions.object_filter import ObjectFilter, name_in_manifest
from omnispool.ingestions.spec import VERSION_ID, Item, digest_of, models_of
from omnispool.jobs.admission import MAX_METADATA_BYTES, check_source
from omnispool.jobs.answer_schemas import check_schemas
from omnispool.schemas.requests import JOB_SCHEME
from omnispool.storage.uris import S3Uri, check_s3_source
from omnispool.store.ingestions.items import fail_item
from omnispool.store.ingestions.listing import Cursor, Listing, save_page
from omnispool_scheduler.ingestions.context import IngestionContext, canonical_fields
from omnispool_scheduler.ingestions.object_reader import open_object

_ROWS_A_PAGE = 2000


def manifest_pages(context: IngestionContext, listing: Listing) -> Iterator[list[Item]]:
    """Yields the items after the listing's cursor, and moves the cursor on with each page."""
    spec, cursor = listing.spec, listing.cursor
    manifest, object_filter = S3Uri.parse(spec.request.manifest or ""), ObjectFilter(spec.request)
    deployed = context.deployed_models()

    @lru_cache(1024)
    def check_fields(scheme: str, fields: str | None) -> str:
        """Refuses a row's bad fields, or returns the models that its job needs."""
        job = context.job_spec_for(spec, scheme, fields, deployed)
        check_schemas(job)
        return models_of(job)

    seconds_between_saves = context.settings.lease_seconds / 4

    def open_inventory_file(uri: str) -> io.BufferedReader:
        try:
            check_s3_source(uri, context.settings, "manifest", rights=spec.rights)
        except Refusal as refusal:
            raise PermanentFault(Code(refusal.code), refusal.message) from None
        # S3 never changes these, so their versions need not outlast this pass.
        return open_object(context, S3Uri.parse(uri), Cursor())

    renewed_at = time.monotonic()

    def renew_lease() -> None:
        nonlocal renewed_at
        if time.monotonic() - renewed_at > seconds_between_saves:
            save_page(context.database, listing, [], context.settings.lease_seconds)
            renewed_at = time.monotonic()

    if not cursor.after_line:
        cursor.manifest_version = None  # no row has been used, so a retry may read a mended file
    open_manifest = partial(open_object, context, manifest, cursor)
    rows = read_manifest(open_manifest, open_inventory_file, renew_lease)
    while page := list(islice(rows, _ROWS_A_PAGE)):
        items: list[Item] = []
        save_by = time.monotonic() + seconds_between_saves
        for line, row in page:
            if line <= cursor.after_line:
                continue
            uri = row.pop("uri", None) if isinstance(row, dict) else None
            try:
                if isinstance(row, Refusal):
                    raise row
                if not isinstance(uri, str):
                    raise Refusal(Code.INVALID_REQUEST, "It has no `uri`.")
                if isinstance(row, InventoryRow):
                    # First, since a bucket's other objects may well be outside what is allowed.
                    reason = object_filter.reason_to_skip(
                        uri, name_in_manifest(uri, manifest), True
                    )
                    if reason or not row.is_current:
                        cursor.passed_over[reason or "not_matched"] += 1
                        continue
                check_source(uri, context.settings, "uri", spec.owner, spec.rights)
                name = name_in_manifest(uri, manifest)
                if reason := object_filter.reason_to_skip(uri, name):
                    cursor.passed_over[reason] += 1
                    continue
                fields = canonical_fields(row)
                scheme = JOB_SCHEME if uri.startswith(JOB_SCHEME) else ""
                # Notes differ from row to row, and only their size can be wrong.
                if fields and len(fields) < MAX_METADATA_BYTES / 2:
                    models = check_fields(scheme, json.dumps(json.loads(fields) | {"metadata": {}}))
                else:
                    models = check_fields(scheme, fields)
                if isinstance(row, InventoryRow) and row.version_id:  # it has no other field
                    fields = json.dumps({VERSION_ID: row.version_id})
                items.append(
                    Item(uri, name, digest_of(name), line=line, fields=fields, models=models)
                )
            except Refusal as refusal:
                item = Item(uri if isinstance(uri, str) else "", "", digest_of(line), line=line)
                error = Refusal(refusal.code, f"Line {line} of the manifest: {refusal.message}")
                items.append(fail_item(item, error, "invalid"))
            if time.monotonic() > save_by:  # rows with schemas of their own can be slow to check
                cursor.after_line = line
                yield items
                items, save_by = [], time.monotonic() + seconds_between_saves
        cursor.after_line = max(cursor.after_line, page[-1][0])
        yield items  # even if empty, as it renews the lease
