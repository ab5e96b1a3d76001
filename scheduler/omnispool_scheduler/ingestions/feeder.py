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
    """Makes jobs for the next items.

    Says whether to come back at once, as some needed no worker.
    """
    source = source_of(context, spec)
    if not source.may_make_jobs():
        return False
    workers = [worker for worker in recent_workers(context.database) if worker.state == "ready"]
    slots: Counter[str] = Counter()
    for worker in workers:
        slots[worker.model] += worker.details.slots
    least = _DRY_RUN_DEPTH if spec.request.dry_run else MIN_DEPTH
    # Or transcripts would pile up without end before a text model that is slower.
    most_waiting = 2 * max(least, slots.total())
    items = next_items(context.database, spec, lambda model: max(least, slots[model]), most_waiting)
    return bool(items) and source.make_jobs(items)
