"""Calling a function in a limited process, for work whose cost a user controls.

A thread cannot be stopped, and a regular expression holds the GIL while it runs. A limited process
is an isolated process with limits on CPU time and memory. A call that exceeds one ends only that
process. Run as a module, this file is the limited process.
"""

import os
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, TypeVar

import psutil

from omnispool.runtime.garbage import collection_paused
from omnispool.runtime.isolated_process import Connection, serve
from omnispool.runtime.process_pool import ProcessFailed, ProcessPool
from omnispool.runtime.wire_format import WireFormat

T = TypeVar("T")

# A parent runs at most this many child processes with CPU and memory limits at once. Callers share
# them fairly between owners, through a `Budget` of this size.
MAX_LIMITED_PROCESSES = 4
_NICENESS = 10
# A call that is stopped or blocked never reaches its CPU limit, so it is killed as hung after that
# limit plus this margin. The margin also covers importing the function.
_EXTRA_STALL_SECONDS = 60
_IDLE_SECONDS = 300


@dataclass(frozen=True)
class Limits:
    """Says what one call may cost. CPU time is counted, so a busy machine changes no outcome."""

    cpu_seconds: float
    memory_bytes: int


class OverLimit(Exception):
    """The call needed more CPU time or memory than it was given."""


@dataclass(frozen=True)
class _Call:
    function: str
    arguments: tuple[Any, ...]
    limits: Limits


@dataclass(frozen=True)
class _Returned:
    value: Any


_MESSAGES = WireFormat([_Call, _Returned])
_pool = ProcessPool(__name__, _MESSAGES, idle_seconds=_IDLE_SECONDS)
_places = threading.Semaphore(MAX_LIMITED_PROCESSES)


def call_in_limited_process(limits: Limits, function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function in a limited process, and blocks until it returns.

    The function must be at the top level of its module, and take and return plain data.
    """
    name = f"{function.__module__}:{function.__name__}"
    try:
        with _places:
            stall_seconds = limits.cpu_seconds + _EXTRA_STALL_SECONDS
            value: T = _pool.call(_Call(name, arguments, limits), stall_seconds).value
    except ProcessFailed as failure:
        if failure.hung:
            raise RuntimeError(f"The process for {name} hung.") from None
        status = failure.process and failure.process.wait()
        if status in (-signal.SIGPROF, -signal.SIGABRT):
            raise OverLimit(name) from None
        raise RuntimeError(f"The process for {name} exited with status {status}.") from None
    return value


def _run_within_limits(call: _Call, connection: Connection) -> None:
    function = resolve_name(call.function)
    _, hard_limit = usual_limits = resource.getrlimit(resource.RLIMIT_AS)
    # `setrlimit` raises ValueError if the system's hard limit is already lower than ours.
    with suppress(ValueError):
        allowed = psutil.Process().memory_info().vms + call.limits.memory_bytes
        resource.setrlimit(resource.RLIMIT_AS, (allowed, hard_limit))
    signal.setitimer(signal.ITIMER_PROF, call.limits.cpu_seconds)  # its signal ends the process
    try:
        with collection_paused():
            value = function(*call.arguments)
    except MemoryError:
        # Abort as native code would, so that the parent reports both cases as `OverLimit`.
        os.abort()
    signal.setitimer(signal.ITIMER_PROF, 0)
    resource.setrlimit(resource.RLIMIT_AS, usual_limits)
    connection.send(_Returned(value))


if __name__ == "__main__":
    serve(_run_within_limits, _MESSAGES, _NICENESS)
