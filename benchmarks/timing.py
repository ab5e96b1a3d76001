"""Measuring the time of calls and the memory of processes."""

import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import psutil

from omnispool.runtime.processes import with_descendants
from omnispool_cli.stack.component import Component

T = TypeVar("T")


def timed(call: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    value = call()
    return time.perf_counter() - started, value


def median_ms(call: Callable[[], object], times: int = 30) -> float:
    call()
    return 1000 * statistics.median(timed(call)[0] for _ in range(times))


def memory_of(component: Component) -> tuple[float, int]:
    """Returns the gigabytes of a process and its descendants, and how many processes they are.

    Pages that the processes share are counted once.
    """
    family, total = with_descendants([psutil.Process(component.process.pid)]), 0
    for process in family:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e9, len(family)
