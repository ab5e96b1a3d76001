"""Telling a process that hangs from one that is only slow because the machine is busy."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil


class Stall:
    """Detects hung processes, without mistaking a wait for a busy CPU for a hang.

    While all their threads are blocked or stopped, wall time counts towards `limit_seconds`.
    Otherwise only the CPU time used per runnable thread counts. So blocked processes count as hung
    after `limit_seconds`, and spinning ones once each runnable thread has had that much CPU time.
    """

    def __init__(self, limit_seconds: float) -> None:
        self._seconds_left = limit_seconds
        self._cpu_seconds: dict[int, float] = {}

    def is_hung_after(self, interval: float, processes: Iterable[psutil.Process]) -> bool:
        """Counts one more interval without progress, and says whether the limit is passed.

        Callers pass a fixed `interval`, not a measured one, so that a pause of the caller itself
        does not look like a hang.
        """
        running, used = 0, 0.0
        for process in processes:
            with suppress(psutil.Error):
                total = sum(process.cpu_times()[:2])
                used += total - self._cpu_seconds.get(process.pid, total)
                self._cpu_seconds[process.pid] = total
                running += _running_threads(process.pid)
        self._seconds_left -= min(interval, used / running) if running else interval
        return self._seconds_left < 0


def _running_threads(pid: int) -> int:
    """Counts the process's runnable threads. psutil gives only the main thread's state."""
    count = 0
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                count += (thread / "stat").read_bytes().rpartition(b") ")[2].startswith(b"R")
    return count
