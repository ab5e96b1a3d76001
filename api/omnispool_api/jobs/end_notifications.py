"""Waking clients the moment their job ends, from one LISTEN connection for all of them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
import structlog

from omnispool.store.database import CONNECTION_OPTIONS, Database
from omnispool.store.jobs.transitions import JOB_ENDED_CHANNEL

log = structlog.get_logger()

_RECONNECT_SECONDS = 1


class JobEndings:
    """Passes Postgres's notifications of ended jobs on to the requests that wait for them."""

    def __init__(self, database: Database) -> None:
        self._conninfo = psycopg.conninfo.make_conninfo(database.libpq_url, **CONNECTION_OPTIONS)
        self._waiters: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        """Gives an event that is set whenever the job may have ended."""
        event = asyncio.Event()
        self._waiters[job_id].add(event)
        try:
            yield event
        finally:
            self._waiters[job_id].discard(event)
            if not self._waiters[job_id]:
                del self._waiters[job_id]

    async def listen(self) -> None:
        """Listens until it is cancelled, and reconnects when the connection is lost."""
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(
                    self._conninfo, autocommit=True
                ) as connection:
                    await connection.execute(f"LISTEN {JOB_ENDED_CHANNEL}")
                    # Jobs may have ended while nobody listened.
                    for job_id in self._waiters:
                        self._wake(job_id)
                    async for notification in connection.notifies():
                        self._wake(notification.payload)
            except psycopg.Error as error:
                log.warning("not listening for ended jobs", error=type(error).__name__)
                await asyncio.sleep(_RECONNECT_SECONDS)

    def _wake(self, job_id: str) -> None:
        for event in self._waiters.get(job_id, ()):
            event.set()
