"""Letting one loop end the pause of another, for which it has just made work.

Every loop still polls, since the work may come from another process.
"""

import threading


class Handover:
    """What one loop gives and the next one waits for."""

    def __init__(self) -> None:
        self._given = threading.Event()

    def give(self) -> None:
        self._given.set()

    def wait(self, seconds: float) -> None:
        """Sleeps for `seconds`, or until work has been handed over since the last wait."""
        if self._given.wait(seconds):
            self._given.clear()
