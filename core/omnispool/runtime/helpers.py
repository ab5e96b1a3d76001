"""Calling a function in a helper process, for work whose cost a user controls.

A thread cannot be stopped, and a regular expression holds the interpreter's lock while it runs. A
helper has a limit on CPU time and on memory, at which the kernel ends it and nothing else.
Run as a module, this is the helper.
"""

import os
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pkgutil import resolve_name
from typing import Any, TypeVar

import psutil
from msgspec import msgpack

from omnispool.runtime.log_privacy import keep_helper_private
from omnispool.runtime.processes import start_helper

T = TypeVar("T")

# How many run at once in one process. Callers share them between owners with a budget of this size.
MAX_HELPERS = 4
_NICENESS = 10


@dataclass(frozen=True)
class Limits:
    """Says what one call may cost. CPU time is counted, so a busy machine changes no outcome."""

    cpu_seconds: float
    memory_bytes: int


class OverLimit(Exception):
    """The call needed more CPU time or memory than it was given."""


@dataclass(frozen=True)
class _Helper:
    connection: Connection
    process: subprocess.Popen[bytes]


_places = threading.Semaphore(MAX_HELPERS)
_idle: list[_Helper] = []


def call_in_helper(limits: Limits, function: Callable[..., T], *arguments: Any) -> T:
    """Calls a function in a helper process, and blocks.

    The function must be at the top level of its module, and take and give plain data.
    """
    name = f"{function.__module__}:{function.__name__}"
    request = msgpack.encode([name, arguments, limits.cpu_seconds, limits.memory_bytes])
    with _places:
        helper = _take_helper()
        try:
            helper.connection.send_bytes(request)
            reply = helper.connection.recv_bytes()
        except (EOFError, OSError):
            status = helper.process.wait()
            helper.connection.close()
            if status in (-signal.SIGPROF, -signal.SIGABRT):
                raise OverLimit(name) from None
            raise RuntimeError(f"The helper for {name} exited with status {status}.") from None
        _idle.append(helper)
    value: T = msgpack.decode(reply)
    return value


def _take_helper() -> _Helper:
    with suppress(IndexError):
        while True:
            helper = _idle.pop()
            if helper.process.poll() is None:
                return helper
            helper.connection.close()
    ours, theirs = Pipe()
    with theirs:
        return _Helper(ours, start_helper(__name__, theirs.fileno()))


def _serve(connection: Connection) -> None:
    """Until the parent hangs up, which it does however it ends."""
    keep_helper_private()
    os.nice(_NICENESS)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a parent that is draining still needs answers
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, hard_limit = given_limits = resource.getrlimit(resource.RLIMIT_AS)
    while True:
        name, arguments, cpu_seconds, memory_bytes = msgpack.decode(connection.recv_bytes())
        function = resolve_name(name)
        with suppress(ValueError):  # the operator's own limit is lower
            allowed = psutil.Process().memory_info().vms + memory_bytes
            resource.setrlimit(resource.RLIMIT_AS, (allowed, hard_limit))
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # its signal ends the process
        try:
            value = function(*arguments)
        except MemoryError:
            os.abort()  # as native code does when it runs out
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, given_limits)
        connection.send_bytes(msgpack.encode(value))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
