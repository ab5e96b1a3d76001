"""Putting into Redis every queued job that is due and is not there."""

import structlog

from omnispool.queue import JobQueue
from omnispool.settings import Settings
from omnispool.store import publishing
from omnispool.store.database import Database
from omnispool_worker.scheduler.metrics import REPUBLISHED

log = structlog.get_logger()

# The rest of a backlog waits in Postgres.
LANE_DEPTH = 500


def republish(database: Database, queue: JobQueue, settings: Settings) -> None:
    queue.ping()  # so that an outage shows in the metrics even with nothing queued
    for lane in publishing.lanes_with_jobs(database):
        waiting, head = queue.inspect(lane)
        if lost := publishing.mark_lost(database, lane, head, settings.republish_seconds):
            REPUBLISHED.inc(lost)
            log.warning("jobs were missing from Redis", model=lane.model, jobs=lost)
        if waiting < LANE_DEPTH:
            tickets = publishing.take_unpublished(database, lane, LANE_DEPTH - waiting)
            publishing.publish(database, queue, tickets)
