"""Turning items into jobs only as fast as workers take them.

Each ingestion keeps the same small number of jobs queued, so an owner's ingestions advance evenly,
and neither Redis nor the jobs table ever holds a bulk backlog.
"""

from collections import Counter

from omnispool.ingestions.spec import IngestionSpec
from omnispool.store.ingestions.items import next_items
from omnispool.store.workers import recent_workers
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.sources.kinds import source_of

MIN_DEPTH = 32
_DRY_RUN_DEPTH = 1000


def feed(context: IngestionContext, spec: IngestionSpec) -> bool:
    """Makes jobs for the ingestion's next pending items.

    Returns True if some of them needed no worker, in which case there is room for more at once.
    """
    source = source_of(context, spec)
    if not source.may_make_jobs():
        return False
    workers = [worker for worker in recent_workers(context.database) if worker.state == "ready"]
    slots: Counter[str] = Counter()
    for worker in workers:
        slots[worker.model] += worker.details.slots
    least = _DRY_RUN_DEPTH if spec.request.dry_run else MIN_DEPTH
    # Limit the jobs that wait for their questions to be answered. Otherwise they would pile up
    # whenever the text model is slower than the speech model.
    most_waiting = 2 * max(least, slots.total())

    def depth_for(model: str) -> int:
        entry = context.catalogue.get(model)
        return max(least, slots[entry.hosted_model if entry else model])

    items = next_items(context.database, spec, depth_for, most_waiting)
    if not items:
        return False
    has_room = source.make_jobs(items)
    context.made_jobs.give()
    return has_room
