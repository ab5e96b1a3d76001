"""Turning items into jobs only as fast as workers take them.

Each ingestion keeps the same small number of jobs queued, so an owner's ingestions advance evenly,
and neither Redis nor the jobs table ever holds a bulk backlog.
"""

from functools import partial

from omnispool.errors import PermanentFault, Refusal, TransientFault
from omnispool.ingestions.spec import IngestionSpec, Item
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions import items as store
from omnispool.store.workers import recent_workers
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_writer import find_unwritable

MIN_DEPTH = 32
_DRY_RUN_DEPTH = 1000


def feed(context: IngestionContext, spec: IngestionSpec) -> bool:
    """Makes jobs for the next items.

    Says whether to come back at once, as some needed no worker.
    """
    workers = recent_workers(context.database)
    slots = sum(
        w.details.slots for w in workers if (w.model, w.state) == (spec.request.job.model, "ready")
    )
    depth = _DRY_RUN_DEPTH if spec.request.dry_run else max(MIN_DEPTH, slots)
    items = store.next_items(context.database, spec, depth)
    if not items:
        return False
    if spec.request.manifest:
        list(context.s3_calls.map(partial(_learn_version, context), items))
    deployed, job_specs = context.deployed_models(), {}
    for item in items:
        try:
            job_specs[item.id] = context.job_spec_for(spec, item.uri, item.fields, deployed)
        except Refusal as refusal:  # the catalogue or the settings have changed since
            store.fail_item(item, refusal)
    # Checked again when they are written. This spares the work on what could not be kept.
    outputs = {uri: item for item in items for uri in spec.output_uris(item)}
    for uri, fault in find_unwritable(context, spec, outputs).items():
        store.fail_item(outputs[uri], fault)
    store.start_items(context.database, spec, items, job_specs)
    return any(item.state != "active" for item in items)


def _learn_version(context: IngestionContext, item: Item) -> None:
    """A URL has no version that we can trust, so it is always done again."""
    if item.uri.startswith("s3://"):
        try:
            item.version, item.size = context.objects.describe(S3Uri.parse(item.uri))
        except (PermanentFault, TransientFault) as fault:
            store.fail_item(item, fault)
