"""The scheduler process: each loop in a thread of its own, so that none can hold up another."""

import asyncio
import signal
import threading
import time
from collections.abc import Callable
from functools import partial

import structlog

from omnispool.errors import Outage
from omnispool.objects import ObjectStore
from omnispool.queue import JobQueue
from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool_worker.scheduler.republish import republish
from omnispool_worker.scheduler.rescue import Rescuer
from omnispool_worker.scheduler.retention import expire, sweep_orphans
from omnispool_worker.scheduler.webhooks import send_webhooks

log = structlog.get_logger()

_DAY_SECONDS = 86_400
_AFTER_ERROR_SECONDS = 1


def _repeat(name: str, step: Callable[[], object], pause_seconds: float) -> None:
    while True:
        pause = pause_seconds
        try:
            step()
        except Outage as outage:
            log.warning("waiting out an outage", loop=name, error=outage.message)
            pause = max(_AFTER_ERROR_SECONDS, min(pause_seconds, 60))
        except Exception:
            log.exception("a loop failed, and will go on", loop=name)
            pause = max(_AFTER_ERROR_SECONDS, pause_seconds)
        time.sleep(pause)


def _pause_for(*retention_days: float | None, at_most: float) -> float:
    """Often enough that nothing outlives its retention by more than a quarter."""
    return max(1, min([at_most, *(days * _DAY_SECONDS / 4 for days in retention_days if days)]))


def run_scheduler(settings: Settings) -> None:
    database, objects, queue = Database(settings), ObjectStore(settings), JobQueue(settings)
    loops: dict[str, tuple[Callable[[], object], float]] = {
        "rescue": (Rescuer(database, settings), 1),
        "republish": (partial(republish, database, queue, settings), 0.25),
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
    for name, (step, pause) in loops.items():
        threading.Thread(target=_repeat, args=(name, step, pause), name=name, daemon=True).start()
    log.info("scheduler running")
    signal.sigwait(stop)
