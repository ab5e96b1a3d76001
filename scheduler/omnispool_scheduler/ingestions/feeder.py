"""Turning items into jobs only as fast as workers take them.

Each ingestion keeps the same small number of jobs queued, so an owner's ingestions advance evenly,
and neither Redis nor the jobs table ever holds a bulk backlog.
"""

from functools import partial

from omnispool.errors import PassingFault, PermanentFault, Refusal
from omnispool.ingestions.spec import Item, Plan
from omnispool.storage.uris import S3Uri
from omnispool.store.ingestions import items as store
from omnispool.store.workers import recent_workers
from omnispool_scheduler.ingestions.context import Context
from omnispool_scheduler.ingestions.output_writer import find_unwritable

MIN_DEPTH = 32
_DRY_RUN_DEPTH = 1000


def feed(context: Context, plan: Plan) -> bool:
    """Whether to come back at once, because the items needed no worker."""
    workers = recent_workers(context.database)
    slots = sum(
        w.details["slots"]
        for w in workers
        if (w.model, w.state) == (plan.request.job.model, "ready")
    )
    depth = _DRY_RUN_DEPTH if plan.request.dry_run else max(MIN_DEPTH, slots)
    items = store.next_items(context.database, plan, depth)
    if not items:
        return False
    if plan.request.manifest:
        list(context.s3_calls.map(partial(_learn_version, context), items))
    deployed, specs = context.deployed_models(), {}
    for item in items:
        try:
            specs[item.id] = context.spec_for(plan, item.uri, item.fields, deployed)
        except Refusal as refusal:  # the catalogue or the settings have changed since
            store.fail_item(item, refusal)
    # Checked again when they are written. This spares the work on what could not be kept.
    outputs = {uri: item for item in items for uri in plan.output_uris(item)}
    for uri, fault in find_unwritable(context, plan, outputs).items():
        store.fail_item(outputs[uri], fault)
    store.start_items(context.database, plan, items, specs)
    return any(item.state != "active" for item in items)


def _learn_version(context: Context, item: Item) -> None:
    """A URL has no version that we can trust, so it is always done again."""
    if item.uri.startswith("s3://"):
        try:
            item.version, item.size = context.objects.describe(S3Uri.parse(item.uri))
        except (PermanentFault, PassingFault) as fault:
            store.fail_item(item, fault)
