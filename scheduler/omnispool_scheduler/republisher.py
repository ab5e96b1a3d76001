"""Seeing to it that Redis holds a message for every queued job that is due."""

import time
from dataclasses import dataclass

import structlog

from omnispool.queue.publisher import JobQueue, Lane
from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool.store.jobs import publishing
from omnispool_scheduler.metrics import REPUBLISHED

log = structlog.get_logger()

_BATCH = 500
_COUNTS_IN_A_GRACE = 4


@dataclass(frozen=True)
class _Shortfall:
    """A lane has had at least this many messages too few, at every count since then."""

    messages: int
    since: float


class Republisher:
    """Publishes jobs that are due.

    Any message starts whichever job's turn it is, so only their number has to be right.
    """

    def __init__(self, database: Database, queue: JobQueue, settings: Settings) -> None:
        self._database, self._queue = database, queue
        self._grace_seconds = settings.republish_seconds
        self._shortfalls: dict[Lane, _Shortfall] = {}
        self._next_count = 0.0

    def __call__(self) -> bool:
        """Whether more jobs may be waiting to be published."""
        self._queue.ping()  # so that an outage shows in the metrics even with nothing queued
        lanes = publishing.lanes_with_jobs(self._database)
        if time.monotonic() >= self._next_count:
            self._next_count = time.monotonic() + self._grace_seconds / _COUNTS_IN_A_GRACE
            self._find_lost_messages(lanes)
        more = False
        for lane in lanes:
            tickets = publishing.take_unpublished(self._database, lane, _BATCH)
            more |= publishing.publish(self._database, self._queue, tickets) == _BATCH
        return more

    def _find_lost_messages(self, lanes: list[Lane]) -> None:
        earlier, self._shortfalls = self._shortfalls, {}
        for lane in lanes:
            missing = publishing.count_published(self._database, lane) - self._queue.length(lane)
            if missing <= 0:
                continue
            # A message on its way in or out of Redis is missing too, but not for long.
            first = earlier.get(lane, _Shortfall(missing, time.monotonic()))
            shortfall = _Shortfall(min(missing, first.messages), first.since)
            if time.monotonic() - shortfall.since < self._grace_seconds:
                self._shortfalls[lane] = shortfall
            elif lost := publishing.mark_lost(self._database, lane, shortfall.messages):
                REPUBLISHED.inc(lost)
                log.warning("jobs were missing from Redis", model=lane.model, jobs=lost)
