"""Taking up the objects that S3's events have told a watch of, without listing its prefix."""

from collections import Counter

import structlog

from omnispool.errors import PermanentFault, TransientFault
from omnispool.ingestions.spec import IngestionSpec
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions import announcements as store
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.prefix_pages import items_of

log = structlog.get_logger()

_BATCH = 100


def take_up_announced(context: IngestionContext) -> bool:
    """Looks at some objects for each watch, and says whether more may be waiting."""
    watches = store.watches_with_announcements(context.database)
    return _BATCH in [_take_up(context, spec, prefix) for spec, prefix in watches]


def _take_up(context: IngestionContext, spec: IngestionSpec, prefix: str) -> int:
    """Each object is taken as it is now, so an event that is late or repeated does no harm."""
    bucket = S3Uri.parse(spec.request.source or "").bucket
    looks = {
        each: context.s3_calls.submit(context.objects.find, S3Uri(bucket, each.key))
        for each in store.next_announcements(context.database, spec, _BATCH)
    }
    looked_at, found = [], []
    for announcement, look in looks.items():
        try:
            entry = look.result()
        except (PermanentFault, TransientFault) as fault:
            log.warning("an event's object was not read", ingestion_id=spec.id, error=fault.message)
            if isinstance(fault, TransientFault):
                continue
            entry = None
        looked_at.append(announcement)
        if entry and entry.key.startswith(prefix):
            found.append(entry)
    found.sort(key=lambda entry: entry.written_at)
    # What is skipped is counted by listings alone, or a repeated event would count twice.
    items = items_of(context, spec, prefix, found, passed_over=Counter())
    store.settle_announcements(context.database, spec, looked_at, items)
    return len(looked_at)
