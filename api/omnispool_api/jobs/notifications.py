"""Waking clients the moment their job changes, from one LISTEN connection for all of them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
import structlog

from omnispool.store.database import IS_READ_ONLY, Database, as_outage
from omnispool.store.jobs.notifications import JOB_ADVANCED_CHANNEL, JOB_ENDED_CHANNEL

log = structlog.get_logger()

_RECONNECT_SECONDS = 1
_CHECK_SECONDS = 5
_CHANNELS = (JOB_ENDED_CHANNEL, JOB_ADVANCED_CHANNEL)


class JobNotifications:
    """Passes Postgres's notifications about jobs on to the requests that wait for them."""

    def __init__(self, database: Database) -> None:
        self.count = 0  # of times that anyone has been woken
        self._parameters = database.parameters
        self._waiters: defaultdict[tuple[str, str], set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def watch(self, job_id: str, *, advances: bool = False) -> Iterator[asyncio.Event]:
        """Gives an event that is set whenever the job may have ended, or also have advanced."""
        event = asyncio.Event()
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
                    self.wake_all()  # jobs may have changed while nobody listened
                    # A server that has been demoted stays connected, and says nothing more.
                    while await (await connection.execute(IS_READ_ONLY)).fetchone() == (False,):
                        async for notification in connection.notifies(timeout=_CHECK_SECONDS):
                            self._wake((notification.channel, notification.payload))
            except psycopg.Error as error:
                log.warning("not listening for changes to jobs", error=as_outage(error).message)
            await asyncio.sleep(_RECONNECT_SECONDS)

    def wake_all(self) -> None:
        """Has every request that waits look at its job again."""
        for topic in self._waiters:
            self._wake(topic)

    def _wake(self, topic: tuple[str, str]) -> None:
        self.count += 1
        for event in self._waiters.get(topic, ()):
            event.set()
