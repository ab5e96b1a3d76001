"""Adding the objects named in S3's event notifications to their watches, without a listing."""

from datetime import datetime
from functools import partial

from omnispool.errors import PermanentFault
from omnispool.ingestions.skips import SkipCounter
from omnispool.ingestions.spec import IngestionSpec, Item
from omnispool.storage.own_bucket import ListedObject
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions import notifications as store
from omnispool.store.ingestions.items import fail_item
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.sources.prefix import PrefixSource

_BATCH = 32


def add_notified_objects(context: IngestionContext) -> bool:
    """Looks up some notified objects for each watch. Returns True if more may be waiting."""
    more = False
    for spec, prefix in store.watches_with_notifications(context.database):
        more |= context.run_stage(_take_up, spec, prefix)
    return more


def _take_up(context: IngestionContext, spec: IngestionSpec, prefix: str) -> bool:
    notified = store.next_notifications(context.database, spec, _BATCH)
    keys = [each.key for each in notified if each.key.startswith(prefix)]
    found = context.s3_calls.map(partial(_look_at, context, spec, prefix), keys)
    items = [item for of_key in found for item in of_key]
    store.settle_notifications(context.database, spec, notified, items)
    return len(notified) == _BATCH


def _look_at(context: IngestionContext, spec: IngestionSpec, prefix: str, key: str) -> list[Item]:
    """Makes an item of the object's current version, so a late or repeated event does no harm."""
    uri = S3Uri(spec.source_uri.bucket, key)
    try:
        entry, fault = context.objects.find(uri), None
    except PermanentFault as error:
        # Make a failed item without a version, so that the user sees the fault and can retry.
        entry, fault = ListedObject(key, "", 0, datetime.min), error
    # The count of skipped objects is thrown away, since a repeated event would count twice.
    items = PrefixSource(context, spec).items_of(prefix, [entry] if entry else [], SkipCounter())
    return [fail_item(i, fault) if fault and not i.error_code else i for i in items]
