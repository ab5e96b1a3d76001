"""Finding an ingestion's objects, in a prefix or a manifest."""

import threading
import time
from collections import Counter
from contextlib import suppress

from omnispool.errors import PermanentFault, TransientFault
from omnispool.store.ingestions import listing as store
from omnispool.store.ingestions.listing import ListingLost
from omnispool.store.ingestions.records import get_ingestion
from omnispool_scheduler.ingestions.collector import write_summary
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.manifest_pages import manifest_pages
from omnispool_scheduler.ingestions.prefix_pages import prefix_pages

LISTERS = 3


class Listers:
    """This is called by each listing thread.

    One owner's ingestions never have all of the threads.
    """

    def __init__(self, context: IngestionContext) -> None:
        self._context = context
        self._listings_by_owner: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __call__(self) -> None:
        """Take up one ingestion whose listing is due, and go on until it is done or stopped."""
        context, listings = self._context, self._listings_by_owner
        with self._lock:
            busy = [owner for owner, count in listings.items() if count >= LISTERS - 1]
            listing = store.take_listing(context.database, context.settings.lease_seconds, busy)
            if listing is None:
                return
            listings[listing.spec.owner] += 1
        try:
            _list(context, listing)
        finally:
            with self._lock:
                listings[listing.spec.owner] -= 1


def _list(context: IngestionContext, listing: store.Listing) -> None:
    settings, database = context.settings, context.database
    spec, cursor, started = listing.spec, listing.cursor, time.monotonic()
    with suppress(ListingLost):
        try:
            if cursor.prefix is None and not cursor.after_line:
                # So that an output that cannot be written fails now, and not after the work.
                write_summary(context, spec, get_ingestion(database, spec.id, None))
            pages = manifest_pages if spec.request.manifest else prefix_pages
            for items in pages(context, listing):
                store.save_page(database, listing, items, settings.lease_seconds)
        except (PermanentFault, TransientFault) as error:
            if spec.request.watch and isinstance(error, TransientFault):
                raise  # it is taken up again when its lease runs out
            store.finish_pass(database, listing, None, error)
            return
        # A large prefix is listed less often, so that watching takes at most half the time.
        pause = max(settings.watch_seconds, time.monotonic() - started)
        store.finish_pass(database, listing, pause if spec.request.watch else None)
