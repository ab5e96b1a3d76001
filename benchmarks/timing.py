"""Timing calls."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def timed(call: Callable[[], T]) -> tuple[float, T]:
    started = time.perf_counter()
    value = call()
    return time.perf_counter() - started, value


def median_ms(call: Callable[[], object], times: int = 30) -> float:
    call()
    return 1000 * statistics.median(timed(call)[0] for _ in range(times))
