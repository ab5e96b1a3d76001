"""The scheduler process. Each loop has its own thread, so that none can block another."""

import asyncio
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import structlog

from omnispool.errors import Outage
from omnispool.queue.publisher import JobQueue
from omnispool.runtime.metrics import serve_metrics
from omnispool.runtime.tracing import configure_tracing
from omnispool.settings import DAY_SECONDS, Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.ingestions.watch_keys import pause_watches_of_dead_keys
from omnispool.store.minutes import sum_minutes
from omnispool.store.schedulers import REPORT_SECONDS, report_scheduler
from omnispool.store.search.index import index_earlier_jobs
from omnispool.store.usage import sum_usage
from omnispool.store.vectors.indexes import tend_indexes
from omnispool_scheduler.eraser import Eraser
from omnispool_scheduler.handovers import Handover
from omnispool_scheduler.health import STUCK_SECONDS, Health
from omnispool_scheduler.ingestions.batch_results import write_withdrawn_files
from omnispool_scheduler.ingestions.collector import collect, conclude_slowly
from omnispool_scheduler.ingestions.context import IngestionContext, for_each_ingestion
from omnispool_scheduler.ingestions.datasets.packer import pack
from omnispool_scheduler.ingestions.event_queues import EventQueue
from omnispool_scheduler.ingestions.feeder import feed
from omnispool_scheduler.ingestions.lister import LISTERS, Listers
from omnispool_scheduler.ingestions.notified_objects import add_notified_objects
from omnispool_scheduler.metrics import LOOP_ERRORS, LOOP_SUCCEEDED_AT
from omnispool_scheduler.rescuer import Rescuer
from omnispool_scheduler.retention import expire, sweep_orphans
from omnispool_scheduler.rewriter import rewrite_next
from omnispool_scheduler.waker import wake_workers
from omnispool_scheduler.webhook_sender import send_webhooks
from omnispool_scheduler.work_monitor import WorkMonitor

log = structlog.get_logger()

_AFTER_ERROR_SECONDS = 1


@dataclass(frozen=True)
class _Loop:
    name: str
    run_once: Callable[[], object]  # returns True to be called again without a pause
    pause_seconds: float
    wait_for_work: Callable[[], None] = lambda: None
    longest_silence: float = STUCK_SECONDS
    woken_by: Handover = field(default_factory=Handover)

    def run(self, health: Health) -> None:
        errors = LOOP_ERRORS.labels(self.name)
        health.watch(self.name, self.longest_silence + self.pause_seconds)
        while True:
            health.heartbeat()
            self.wait_for_work()
            try:
                has_more = self.run_once()
                LOOP_SUCCEEDED_AT.labels(self.name).set_to_current_time()
                self.woken_by.wait(0 if has_more else self.pause_seconds)
            except Outage as outage:
                errors.inc()
                log.warning("waiting out an outage", loop=self.name, error=outage)
                time.sleep(max(_AFTER_ERROR_SECONDS, min(self.pause_seconds, 60)))
            except Exception:
                errors.inc()
                log.exception("a loop failed, and will go on", loop=self.name)
                time.sleep(max(_AFTER_ERROR_SECONDS, self.pause_seconds))


def _pause_for(*retention_days: float | None, at_most: float) -> float:
    """Returns a pause short enough that no data outlives its retention by over a quarter."""
    return max(1, min([at_most, *(days * DAY_SECONDS / 4 for days in retention_days if days)]))


def run_scheduler(settings: Settings) -> None:
    """Runs every loop until the process is told to stop."""
    database, objects, queue = Database(settings), ObjectStore(settings), JobQueue(settings)
    context = IngestionContext(database, objects, settings)
    polling = Database(settings, connections=1, polling=True)
    monitor = WorkMonitor(polling)
    listers, eraser = Listers(context), Eraser(database, objects)
    for_ingestions = partial(monitor.wait_for, "ingestions")
    for_due_steps = partial(monitor.wait_for, "due_steps", "ingestions")
    for_announced = partial(monitor.wait_for, "announced_objects")
    for_unindexed_jobs = partial(monitor.wait_for, "unindexed_jobs")
    health = Health(settings.lease_seconds)
    # Each commit counts as a heartbeat, so that a long but busy loop is not reported as stuck.
    database.before_each_commit(health.heartbeat)
    rescue = Rescuer(database, settings)

    def rescue_and_note() -> None:
        rescue()
        health.note_postgres_works()

    def for_webhooks() -> None:
        health.heartbeat("webhooks")
        monitor.wait_for("webhooks")

    loops = [
        _Loop("work_monitor", monitor.look, 0.25),
        _Loop("report", partial(report_scheduler, polling), REPORT_SECONDS),
        _Loop("rescue", rescue_and_note, max(1, min(3, settings.lease_seconds / 10))),
        _Loop(
            "republish",
            partial(wake_workers, database, queue),
            0.25,
            for_due_steps,
            woken_by=context.made_jobs,
        ),
        _Loop(
            "feed",
            partial(for_each_ingestion, context, feed, "running"),
            0.2,
            for_ingestions,
            woken_by=context.listed_items,
        ),
        _Loop("collect", partial(for_each_ingestion, context, collect), 0.5, for_ingestions),
        _Loop("conclude", partial(for_each_ingestion, context, conclude_slowly), 1, for_ingestions),
        _Loop("pack", partial(for_each_ingestion, context, pack, "running"), 0.5, for_ingestions),
        *(_Loop(f"list-{number}", listers, 1, for_ingestions) for number in range(LISTERS)),
        _Loop("announced", partial(add_notified_objects, context), 0.5, for_announced),
        *(
            _Loop(f"queue-{number}", EventQueue(database, url), 0.1)
            for number, url in enumerate(settings.event_queues)
        ),
        _Loop("watch_keys", partial(pause_watches_of_dead_keys, database), 1, for_ingestions),
        _Loop("cleanups", eraser.clean_objects, 0.1, partial(monitor.wait_for, "cleanups")),
        _Loop("erasures", eraser.erase_rows, 0.25, partial(monitor.wait_for, "erasures")),
        _Loop(
            "batch_files",
            partial(write_withdrawn_files, context),
            0.25,
            partial(monitor.wait_for, "withdrawn_files"),
        ),
        _Loop("index", partial(index_earlier_jobs, database), 1, for_unindexed_jobs),
        # Building an index can be slow, if many vectors were stored while no scheduler ran.
        _Loop("vector_indexes", partial(tend_indexes, database), 60, longest_silence=DAY_SECONDS),
        _Loop(
            "rewrite",
            partial(rewrite_next, context),
            0.25,
            partial(monitor.wait_for, "corrections"),
        ),
        _Loop("statistics", partial(sum_minutes, database), 2),
        _Loop("usage", partial(sum_usage, database), 10),
        _Loop("webhooks", lambda: asyncio.run(send_webhooks(database, settings, for_webhooks)), 1),
        _Loop(
            "expire",
            partial(expire, database, objects, settings),
            _pause_for(
                settings.upload_retention_days,
                settings.job_retention_days,
                settings.direct_upload_seconds / DAY_SECONDS,
                at_most=60,
            ),
        ),
        _Loop(
            "orphans",
            partial(sweep_orphans, database, objects, settings),
            _pause_for(settings.orphan_retention_days, at_most=DAY_SECONDS),
            longest_silence=DAY_SECONDS,  # this loop lists the whole bucket
        ),
    ]
    # On a stop signal the process exits without waiting for the loops. That is safe, since all
    # their work is transactional or can be repeated.
    stop = {signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, stop)
    configure_tracing("scheduler")
    serve_metrics(settings, {"/healthz": health.is_good})
    for loop in loops:
        threading.Thread(target=loop.run, args=(health,), name=loop.name, daemon=True).start()
    log.info("scheduler running")
    signal.sigwait(stop)
