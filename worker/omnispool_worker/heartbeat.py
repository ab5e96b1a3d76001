"""Renews leases and stores the worker's status, with a thread and a connection of its own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from omnispool.errors import Outage
from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool.store.jobs import leases
from omnispool.store.jobs.leases import Lease
from omnispool.store.workers import WorkerReport, report_worker

log = structlog.get_logger()

# Beats are infrequent, to save the main process's time. That does not delay a cancellation, since
# job processes poll for cancelled jobs themselves.
_BEAT_SECONDS = 2.5
_BEATS_A_LEASE = 8


class Heartbeat:
    def __init__(self, settings: Settings, describe: Callable[[], WorkerReport]) -> None:
        self._database = Database(settings, connections=1, polling=True)
        self._lease_seconds = settings.lease_seconds
        self._describe = describe
        self._stoppers: dict[Lease, Callable[[], object]] = {}
        self._reporting = threading.Lock()
        self._hurried = threading.Event()

    @property
    def jobs(self) -> int:
        """Gives how many leases are held."""
        return len(self._stoppers)

    def start(self) -> None:
        threading.Thread(target=self._run, name="heartbeat", daemon=True).start()

    @contextmanager
    def holding(self, lease: Lease, stop: Callable[[], object]) -> Iterator[None]:
        """Keeps the lease alive, and calls `stop` if it is lost."""
        self._stoppers[lease] = stop
        try:
            yield
        finally:
            del self._stoppers[lease]

    def stop_all(self) -> None:
        for stop in list(self._stoppers.values()):
            stop()

    def beat_now(self) -> None:
        """Makes the heartbeat thread report the worker's state now. It does not block."""
        self._hurried.set()

    def report(self) -> None:
        # The lock keeps a slow, older report from overwriting the worker's final one.
        with self._reporting, suppress(Outage):
            report_worker(self._database, self._describe())

    def _run(self) -> None:
        while True:
            try:
                self._renew()
                self.report()
            except Outage as outage:
                log.warning("leases not renewed", error=outage)
            except Exception:
                log.exception("heartbeat failed")
            self._hurried.wait(min(_BEAT_SECONDS, self._lease_seconds / _BEATS_A_LEASE))
            self._hurried.clear()

    def _renew(self) -> None:
        if held := dict(self._stoppers):
            for lost in leases.renew(self._database, held, self._lease_seconds):
                held[lost]()
