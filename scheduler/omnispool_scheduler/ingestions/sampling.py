"""Taking a sample of a source's items, the same ones each time and spread over all of it."""

import heapq
import pickle
import tempfile
from collections.abc import Iterator
from dataclasses import replace

from omnispool.ingestions.skips import NOT_SAMPLED
from omnispool.ingestions.spec import Item, digest_of
from omnispool.store.ingestions.listing import Cursor, Listing, renew_lease
from omnispool_scheduler.ingestions.sources.base import Source

_ITEMS_A_PAGE = 500


def sampled_pages(source: Source, listing: Listing, size: int) -> Iterator[list[Item]]:
    """Yields pages of a repeatable sample: the `size` items with the largest hashes, in order.

    The whole source is listed first, without saving progress. After a crash it is listed again,
    and the first `cursor.sampled` items of the sample are left out, since they are stored already.
    """
    context, cursor = source.context, listing.cursor
    kept = cursor.model_dump(include={"prefix", "endings"})
    whole = replace(listing, cursor=Cursor(**kept))
    # A min-heap of the sample so far, as (an item's hash, its offset in the temporary file).
    chosen: list[tuple[int, int]] = []
    count, weight = 0, 0.0
    with tempfile.TemporaryFile() as spool:
        for page in source.list_pages(whole):
            renew_lease(context.database, listing, context.settings.lease_seconds)
            for item in page:
                count, weight = count + 1, weight + (item.weight or 0)
                entry = digest_of(item.name, item.shard, item.line).int, spool.tell()
                if len(chosen) < size or entry > chosen[0]:
                    (heapq.heappush if len(chosen) < size else heapq.heapreplace)(chosen, entry)
                    pickle.dump(item, spool)
        cursor.prefix, cursor.column_types = whole.cursor.prefix, whole.cursor.column_types
        cursor.passed_over, cursor.examples = whole.cursor.passed_over, whole.cursor.examples
        cursor.passed_over[NOT_SAMPLED] = count - len(chosen)
        items: list[Item] = []
        for number, place in enumerate(sorted(place for _, place in chosen), 1):
            spool.seek(place)
            item = pickle.load(spool)
            weight -= item.weight or 0
            items += [item] * (number > cursor.sampled)
            if len(items) == _ITEMS_A_PAGE:
                cursor.sampled = number
                yield items
                items = []
        cursor.sampled, cursor.unsampled_weight = len(chosen), weight if count > size else 0
        yield items
