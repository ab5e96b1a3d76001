"""Letting one loop wake another early, when it has just made work for that loop.

Every loop still polls, since the work may come from another process.
"""

import threading


class Handover:
    """A wake-up signal: the producing loop calls `give`, and the consuming loop calls `wait`."""

    def __init__(self) -> None:
        self._given = threading.Event()

    def give(self) -> None:
        self._given.set()

    def wait(self, seconds: float) -> None:
        """Sleeps for `seconds`, or until work has been handed over since the last wait."""
        if self._given.wait(seconds):
            self._given.clear()
