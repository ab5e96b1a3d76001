"""Whether the scheduler is doing its work, for /healthz."""

import threading
import time

import structlog

log = structlog.get_logger()

STUCK_SECONDS = 600
_LEASES_WITHOUT_POSTGRES = 2


class Health:
    """Notices a loop that is stuck or dead, and a Postgres that has not been usable for a while."""

    def __init__(self, lease_seconds: float) -> None:
        self._longest_silence = {"Postgres": _LEASES_WITHOUT_POSTGRES * lease_seconds}
        self._heard_at = {"Postgres": time.monotonic()}

    def watch(self, name: str, longest_silence: float) -> None:
        """Expects a sign of life from this loop at least so often."""
        self.note_life(name)
        self._longest_silence[name] = longest_silence

    def note_life(self, name: str | None = None) -> None:
        """Notes a sign of life from a loop, by default the one whose thread this is."""
        self._heard_at[name or threading.current_thread().name] = time.monotonic()

    def note_postgres_works(self) -> None:
        """Notes that Postgres takes writes."""
        self.note_life("Postgres")

    def is_good(self) -> bool:
        """Says whether all have been heard from in time, and logs those that have not."""
        silent = [
            name
            for name, longest in list(self._longest_silence.items())
            if time.monotonic() - self._heard_at[name] > longest
        ]
        if silent:
            log.error("the scheduler is not healthy", silent=silent)
        return not silent
