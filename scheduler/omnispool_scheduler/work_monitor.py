"""Letting idle loops sleep, since their polling would slow an engine on the same CPU."""

import threading

from omnispool.store.database import Database
from omnispool.store.pending_work import kinds_of_work

LONGEST_REST_SECONDS = 10


class WorkMonitor:
    """Polls Postgres on behalf of all loops, and wakes those that have work."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._looked = threading.Condition()
        # The kinds of work that the last query found waiting. None if it failed or has not run.
        self._found: set[str] | None = None

    def look(self) -> None:
        """Queries the waiting work once. If the query fails, every loop is woken."""
        found = None
        try:
            found = kinds_of_work(self._database)
        finally:
            with self._looked:
                if found != self._found:
                    self._found = found
                    self._looked.notify_all()

    def wait_for(self, *kinds: str, at_most: float = LONGEST_REST_SECONDS) -> None:
        """Blocks until there is work of one of these kinds, or for `at_most` seconds."""
        with self._looked:
            self._looked.wait_for(
                lambda: self._found is None or not self._found.isdisjoint(kinds), at_most
            )
