"""An S3 prefix as pages of items."""

from collections import Counter
from collections.abc import Iterator

from omnispool.errors import Refusal
from omnispool.ingestions.object_filter import ObjectFilter, output_name
from omnispool.ingestions.spec import IngestionSpec, Item, digest_of
from omnispool.storage.own_bucket import ListedObject
from omnispool.storage.uris import S3Uri, check_s3_source, is_private
from omnispool.store.ingestions.items import fail_item
from omnispool.store.ingestions.listing import Listing
from omnispool.text import storable
from omnispool_scheduler.ingestions.context import IngestionContext


def prefix_pages(context: IngestionContext, listing: Listing) -> Iterator[list[Item]]:
    """Yields the items after the listing's cursor, and moves the cursor on with each page."""
    spec, cursor = listing.spec, listing.cursor
    bucket, prefix = S3Uri.parse(spec.request.source or "")
    if cursor.prefix is None:
        # `calls` means the folder if there is one, and not `calls-2019/` as well.
        folder = S3Uri(bucket, f"{prefix}/")
        is_folder = prefix[-1:] not in ("", "/") and context.objects.list_page(folder, "")[0]
        cursor.prefix = folder.key if is_folder else prefix
    more = spec.request.listing_interval != 0
    while more:
        found, more = context.objects.list_page(S3Uri(bucket, cursor.prefix), cursor.after_key)
        cursor.after_key = found[-1].key if found else cursor.after_key
        yield items_of(context, spec, cursor.prefix, found, cursor.passed_over)


def items_of(
    context: IngestionContext,
    spec: IngestionSpec,
    prefix: str,
    found: list[ListedObject],
    passed_over: Counter[str],
) -> list[Item]:
    """Returns an item for each of the source's objects that is taken, and counts the others."""
    bucket, items = S3Uri.parse(spec.request.source or "").bucket, []
    object_filter = ObjectFilter(spec.request)
    for entry in found:
        uri, name = str(S3Uri(bucket, entry.key)), entry.key[prefix.rfind("/") + 1 :]
        if is_private(S3Uri(bucket, entry.key), context.settings, spec.owner):
            continue
        if reason := object_filter.reason_to_skip(uri, name):
            passed_over[reason] += 1
        else:
            items.append(_listed_item(context, spec, entry, uri, name))
    return items


def _listed_item(
    context: IngestionContext, spec: IngestionSpec, entry: ListedObject, uri: str, name: str
) -> Item:
    item = Item(
        storable(uri),
        storable(output_name(name)),
        identity=digest_of(uri, entry.etag, entry.written_at.isoformat()),
        state="planned" if spec.request.dry_run else "pending",
        version=entry.etag,
        size=entry.size,
    )
    try:
        check_s3_source(uri, context.settings, "source", owner=spec.owner, rights=spec.rights)
    except Refusal as refusal:
        fail_item(item, refusal, "invalid")
    return item
