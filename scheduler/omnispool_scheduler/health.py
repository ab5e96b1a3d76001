"""The scheduler's /healthz check."""

import threading
import time

import structlog

log = structlog.get_logger()

STUCK_SECONDS = 600
_LEASES_WITHOUT_POSTGRES = 2


class Health:
    """Detects a loop that is stuck or dead, and a Postgres that stays unusable."""

    def __init__(self, lease_seconds: float) -> None:
        self._longest_silence = {"Postgres": _LEASES_WITHOUT_POSTGRES * lease_seconds}
        self._last_heartbeat = {"Postgres": time.monotonic()}

    def watch(self, name: str, longest_silence: float) -> None:
        """Expects a heartbeat from the named loop at least every `longest_silence` seconds."""
        self.heartbeat(name)
        self._longest_silence[name] = longest_silence

    def heartbeat(self, name: str | None = None) -> None:
        """Records a loop's heartbeat. Without a name, the current thread's name is used."""
        self._last_heartbeat[name or threading.current_thread().name] = time.monotonic()

    def note_postgres_works(self) -> None:
        self.heartbeat("Postgres")

    def is_good(self) -> bool:
        """Says whether every heartbeat is recent enough, and logs those that are not."""
        silent = [
            name
            for name, longest in list(self._longest_silence.items())
            if time.monotonic() - self._last_heartbeat[name] > longest
        ]
        if silent:
            log.error("the scheduler is not healthy", silent=silent)
        return not silent
