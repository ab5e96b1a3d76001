"""Listing the items of ingestions under a lease, one saved page at a time."""

import threading
import time
from collections import Counter
from contextlib import suppress

from omnispool.errors import OmnispoolError, PermanentFault, Refusal, TransientFault
from omnispool.ingestions.spec import IngestionSpec
from omnispool.settings import Settings
from omnispool.store.database import NEVER_SECONDS
from omnispool.store.ingestions import listing as store
from omnispool.store.ingestions.listing import ListingLost
from omnispool.store.ingestions.records import NoSuchIngestion, get_ingestion
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.sampling import sampled_pages
from omnispool_scheduler.ingestions.sources.base import Source
from omnispool_scheduler.ingestions.sources.kinds import source_of
from omnispool_scheduler.ingestions.summary_files import write_summary

LISTERS = 3


class Listers:
    """Runs the listing threads' work, and keeps one owner from occupying every thread."""

    def __init__(self, context: IngestionContext) -> None:
        self._context = context
        self._listings_by_owner: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __call__(self) -> bool:
        """Leases one ingestion whose listing is due, and lists it until it is done or stopped.

        Returns True if the listing must start again at once.
        """
        context, listings = self._context, self._listings_by_owner
        with self._lock:
            busy = [owner for owner, count in listings.items() if count >= LISTERS - 1]
            listing = store.take_listing(context.database, context.settings.lease_seconds, busy)
            if listing is None:
                return False
            listings[listing.spec.owner] += 1
        try:
            return _list(context, listing)
        finally:
            with self._lock:
                listings[listing.spec.owner] -= 1


def _list(context: IngestionContext, listing: store.Listing) -> bool:
    settings, database = context.settings, context.database
    spec, cursor, started = listing.spec, listing.cursor, time.monotonic()
    source, sample = source_of(context, spec), spec.request.sample
    with suppress(ListingLost, NoSuchIngestion):
        try:
            if cursor.prefix is None and not cursor.after_line and not cursor.sampled:
                # Write a first summary before listing, so that an output prefix that cannot be
                # written fails the ingestion before any job has run.
                ingestion = get_ingestion(database, spec.id, None)
                if not write_summary(context, spec, ingestion):
                    store.put_off(database, listing, 0)
                    return True
                if source.turns_out_another_kind(listing):
                    return True
            pages = sampled_pages(source, listing, sample) if sample else source.list_pages(listing)
            for items in pages:
                store.save_page(
                    database, listing, items, settings.lease_seconds, source.resolve_duplicate
                )
                if items:
                    context.listed_items.give()
        except (ListingLost, NoSuchIngestion):
            raise
        except Exception as error:
            if isinstance(error, OmnispoolError) and _is_final(source, error):
                store.finish_pass(database, listing, None, error)
            else:
                store.put_off(database, listing, context.record_failure(store.LISTING, spec, error))
            return False
        pause = _pause(spec, settings, time.monotonic() - started) if spec.request.watch else None
        store.finish_pass(database, listing, pause)
    return False


def _is_final(source: Source, error: OmnispoolError) -> bool:
    if isinstance(error, TransientFault):
        return not source.retries_listing_after(error)
    return isinstance(error, PermanentFault | Refusal)


def _pause(watch: IngestionSpec, settings: Settings, listing_seconds: float) -> float:
    wanted = watch.request.listing_interval
    if wanted == 0:
        # Listing is turned off. Return a very long pause, not None, which would end the watch.
        return NEVER_SECONDS
    if wanted is None:
        wanted = settings.watch_with_events_seconds if watch.has_events else 0
    # A large prefix is listed less often, so that watching takes at most half the time.
    return max(wanted, settings.watch_seconds, listing_seconds)
