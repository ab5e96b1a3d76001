"""Ingestions of the objects under an S3 prefix, listed once or watched."""

from collections.abc import Iterator

from omnispool.errors import Refusal, TransientFault
from omnispool.ingestions.object_filter import ObjectFilter, output_name
from omnispool.ingestions.skips import SkipCounter
from omnispool.ingestions.spec import Item, digest_of
from omnispool.storage.own_bucket import ListedObject
from omnispool.storage.uris import S3Uri, check_s3_source, is_private
from omnispool.store.ingestions.items import fail_item
from omnispool.store.ingestions.listing import Listing
from omnispool.text import storable
from omnispool_scheduler.ingestions.sources.objects import ObjectSource


class PrefixSource(ObjectSource):
    """Makes an item of each version of an object, so that a watch picks up changed objects too."""

    def list_pages(self, listing: Listing) -> Iterator[list[Item]]:
        objects, cursor = self.context.objects, listing.cursor
        bucket, prefix = self.spec.source_uri
        if cursor.prefix is None:
            # If a folder `calls/` exists, read the prefix `calls` as that folder, so that it does
            # not also match `calls-2019/`.
            folder = S3Uri(bucket, f"{prefix}/")
            is_folder = prefix[-1:] not in ("", "/") and objects.list_page(folder, "")[0]
            cursor.prefix = folder.key if is_folder else prefix
        more = self.spec.request.listing_interval != 0
        while more:
            found, more = objects.list_page(S3Uri(bucket, cursor.prefix), cursor.after_key)
            cursor.after_key = found[-1].key if found else cursor.after_key
            yield self.items_of(cursor.prefix, found, cursor.skipped)

    def retries_listing_after(self, fault: TransientFault) -> bool:
        return self.spec.request.watch or super().retries_listing_after(fault)

    def look_up_versions(self, items: list[Item]) -> list[Item]:
        # S3's listing gave each item its version (the ETag), so there is nothing to look up.
        return []

    def items_of(self, prefix: str, found: list[ListedObject], skipped: SkipCounter) -> list[Item]:
        """Returns an item for each object to ingest, and counts the others in `skipped`."""
        bucket, items = self.spec.source_uri.bucket, []
        object_filter = ObjectFilter(self.spec.request)
        for entry in found:
            uri, name = str(S3Uri(bucket, entry.key)), entry.key[prefix.rfind("/") + 1 :]
            if is_private(S3Uri(bucket, entry.key), self.context.settings, self.spec.owner):
                continue
            if reason := object_filter.reason_to_skip(uri, name):
                skipped.add(reason, name)
            else:
                items.append(self._item_of(entry, uri, name))
        return items

    def _item_of(self, entry: ListedObject, uri: str, name: str) -> Item:
        spec, settings = self.spec, self.context.settings
        item = Item(
            storable(uri),
            storable(output_name(name)),
            identity=digest_of(uri, entry.etag, entry.written_at.isoformat()),
            state="planned" if spec.request.dry_run else "pending",
            version=entry.etag,
            size=entry.size,
            weight=entry.size,
        )
        try:
            check_s3_source(uri, settings, "source", owner=spec.owner, rights=spec.rights)
        except Refusal as refusal:
            fail_item(item, refusal, "invalid").weight = None
        return item
