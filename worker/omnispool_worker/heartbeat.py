"""Renewing leases and reporting in, on a thread and a connection that nothing else holds up."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from omnispool.errors import Outage
from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool.store.jobs import transitions
from omnispool.store.jobs.transitions import Lease
from omnispool.store.workers import WorkerReport, WorkerState, report_worker

log = structlog.get_logger()

# This is also how soon a cancelled job is stopped.
BEAT_SECONDS = 0.5
_REPORT_SECONDS = 2  # or at the next beat, if the worker's state has changed


class Heartbeat:
    """Keeps the worker's leases alive, and reports its state."""

    def __init__(self, settings: Settings, describe: Callable[[], WorkerReport]) -> None:
        self._database = Database(settings, connections=1)
        self._lease_seconds = settings.lease_seconds
        self._describe = describe
        self._stoppers: dict[Lease, Callable[[], object]] = {}
        self._reporting = threading.Lock()
        self._reported_state: WorkerState | None = None
        self._report_due = 0.0

    @property
    def jobs(self) -> int:
        """Gives how many leases are held."""
        return len(self._stoppers)

    def start(self) -> None:
        """Starts the thread."""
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
        """Stops every job that is held."""
        for stop in list(self._stoppers.values()):
            stop()

    def report(self) -> None:
        """Stores the worker's state now."""
        # Locked, so that an older description cannot overwrite the last one.
        with self._reporting, suppress(Outage):
            report = self._describe()
            report_worker(self._database, report)
            self._reported_state = report.state
            self._report_due = time.monotonic() + _REPORT_SECONDS

    def _run(self) -> None:
        while True:
            try:
                self._renew()
                changed = self._describe().state != self._reported_state
                if changed or time.monotonic() >= self._report_due:
                    self.report()
            except Outage as outage:
                log.warning("leases not renewed", error=outage.message)
            except Exception:
                log.exception("heartbeat failed")
            time.sleep(min(BEAT_SECONDS, self._lease_seconds / 4))

    def _renew(self) -> None:
        if held := dict(self._stoppers):
            for lost in transitions.renew(self._database, held, self._lease_seconds):
                held[lost]()
