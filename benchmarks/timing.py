"""Timing calls, and weighing processes."""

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
    """Gigabytes of the process and its helpers, shared pages counted once; and their number."""
    family, total = with_descendants([psutil.Process(component.process.pid)]), 0
    for process in family:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e9, len(family)
