"""The scheduler process: each loop in a thread of its own, so that none can hold up another."""

import asyncio
import signal
import threading
import time
from collections.abc import Callable
from functools import partial

import structlog

from omnispool.errors import Outage
from omnispool.metrics import serve_metrics
from omnispool.objects import ObjectStore
from omnispool.queue import JobQueue
from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool.store.statistics import sum_minutes
from omnispool_worker.scheduler.ingestions.collecting import collect
from omnispool_worker.scheduler.ingestions.context import Context
from omnispool_worker.scheduler.ingestions.feeding import feed
from omnispool_worker.scheduler.ingestions.listing import list_next
from omnispool_worker.scheduler.ingestions.tending import tend
from omnispool_worker.scheduler.metrics import LOOP_ERRORS, LOOP_SUCCEEDED_AT
from omnispool_worker.scheduler.republish import republish
from omnispool_worker.scheduler.rescue import Rescuer
from omnispool_worker.scheduler.retention import expire, sweep_orphans
from omnispool_worker.scheduler.webhooks import send_webhooks

log = structlog.get_logger()

_LISTERS = 3
_DAY_SECONDS = 86_400
_AFTER_ERROR_SECONDS = 1


def _repeat(name: str, step: Callable[[], object], pause_seconds: float) -> None:
    """A step that returns True has more to do, and is run again at once."""
    errors = LOOP_ERRORS.labels(name)
    while True:
        try:
            pause = 0 if step() else pause_seconds
            LOOP_SUCCEEDED_AT.labels(name).set_to_current_time()
        except Outage as outage:
            errors.inc()
            log.warning("waiting out an outage", loop=name, error=outage.message)
            pause = max(_AFTER_ERROR_SECONDS, min(pause_seconds, 60))
        except Exception:
            errors.inc()
            log.exception("a loop failed, and will go on", loop=name)
            pause = max(_AFTER_ERROR_SECONDS, pause_seconds)
        time.sleep(pause)


def _pause_for(*retention_days: float | None, at_most: float) -> float:
    """Often enough that nothing outlives its retention by more than a quarter."""
    return max(1, min([at_most, *(days * _DAY_SECONDS / 4 for days in retention_days if days)]))


def run_scheduler(settings: Settings) -> None:
    database, objects, queue = Database(settings), ObjectStore(settings), JobQueue(settings)
    context = Context(database, objects, settings)
    loops: dict[str, tuple[Callable[[], object], float]] = {
        "rescue": (Rescuer(database, settings), 1),
        "republish": (partial(republish, database, queue, settings), 0.25),
        "feed": (partial(tend, context, feed, "running"), 0.2),
        "collect": (partial(tend, context, collect), 0.5),
        **{f"list-{n}": (partial(list_next, context), 1) for n in range(_LISTERS)},
        "statistics": (partial(sum_minutes, database), 2),
        "webhooks": (lambda: asyncio.run(send_webhooks(database, settings)), 1),
        "expire": (
            partial(expire, database, objects, settings),
            _pause_for(settings.upload_retention_days, settings.job_retention_days, at_most=60),
        ),
        "orphans": (
            partial(sweep_orphans, database, objects, settings),
            _pause_for(settings.orphan_retention_days, at_most=_DAY_SECONDS),
        ),
    }
    # Every step is a transaction or can be repeated, so stopping needs no care.
    stop = {signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)
    serve_metrics(settings, {"/healthz": lambda: True})
    for name, (step, pause) in loops.items():
        threading.Thread(target=_repeat, args=(name, step, pause), name=name, daemon=True).start()
    log.info("scheduler running")
    signal.sigwait(stop)
