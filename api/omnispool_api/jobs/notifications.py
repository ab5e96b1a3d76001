"""Waking the requests that wait for a job, from one shared Postgres LISTEN connection."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
import structlog

from omnispool.store.database import IS_READ_ONLY, Database, as_outage
from omnispool.store.jobs.notifications import (
    JOB_ADVANCED_CHANNEL,
    JOB_DRAFTED_CHANNEL,
    JOB_ENDED_CHANNEL,
)

log = structlog.get_logger()

_RECONNECT_SECONDS = 1
_CHECK_SECONDS = 5
_CHANNELS = (JOB_ENDED_CHANNEL, JOB_ADVANCED_CHANNEL, JOB_DRAFTED_CHANNEL)


class Change(asyncio.Event):
    """An event that is set when a job may have changed.

    `is_only_of_drafts` is true if nothing but the job's partial answer has changed since `clear`.
    """

    is_only_of_drafts = True

    def clear(self) -> None:
        super().clear()
        self.is_only_of_drafts = True


class JobNotifications:
    def __init__(self, database: Database) -> None:
        # Counts notifications, except those about partial answers. A stream may share another
        # stream's database read only if the count is unchanged since that read began.
        self.count = 0
        self._parameters = database.parameters
        self._waiters: defaultdict[tuple[str, str], set[Change]] = defaultdict(set)

    @contextmanager
    def watch(self, job_id: str, *, advances: bool = False) -> Iterator[Change]:
        """Yields an event that is set when the job may have ended.

        With `advances`, it is also set when the job may have new progress or text.
        """
        event = Change()
        topics = [(channel, job_id) for channel in (_CHANNELS if advances else [JOB_ENDED_CHANNEL])]
        for topic in topics:
            self._waiters[topic].add(event)
        try:
            yield event
        finally:
            for topic in topics:
                self._waiters[topic].discard(event)
                if not self._waiters[topic]:
                    del self._waiters[topic]

    async def listen(self) -> None:
        """Listens until it is cancelled, and reconnects when the connection is lost."""
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(
                    autocommit=True, **self._parameters
                ) as connection:
                    for channel in _CHANNELS:
                        await connection.execute(f"LISTEN {channel}")
                    self.wake_all()  # notifications may have been missed while disconnected
                    # After a failover the old primary stays connected but sends nothing, so check
                    # regularly that the server still takes writes.
                    while await (await connection.execute(IS_READ_ONLY)).fetchone() == (False,):
                        async for notification in connection.notifies(timeout=_CHECK_SECONDS):
                            self._wake((notification.channel, notification.payload))
            except psycopg.Error as error:
                log.warning("not listening for changes to jobs", error=as_outage(error).message)
            await asyncio.sleep(_RECONNECT_SECONDS)

    def wake_all(self) -> None:
        for topic in self._waiters:
            self._wake(topic)

    def _wake(self, topic: tuple[str, str]) -> None:
        is_of_drafts = topic[0] == JOB_DRAFTED_CHANNEL
        self.count += not is_of_drafts
        for event in self._waiters.get(topic, ()):
            event.is_only_of_drafts &= is_of_drafts
            event.set()
