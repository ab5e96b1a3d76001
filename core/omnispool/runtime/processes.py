"""A process's descendants, and making sure that they end with it, even after `kill -9`.

Run as a module, this is the reaper: it follows its parent's descendants until the pipe on its
standard input closes, which the kernel does however the parent dies, and then ends them.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

_SCAN_SECONDS = 0.5
_PR_SET_PDEATHSIG = 1


def start_reaper() -> subprocess.Popen[bytes]:
    """Starts the reaper. Keep the returned object, since dropping it closes the pipe."""
    return subprocess.Popen(
        [sys.executable, "-m", __name__, str(os.getpid())],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )


def allow_most_open_files() -> None:
    """Raises the limit on open files, which is often 1,024, as far as it may be raised."""
    _, most = psutil.Process().rlimit(psutil.RLIMIT_NOFILE)
    psutil.Process().rlimit(psutil.RLIMIT_NOFILE, (most, most))


def die_with_parent() -> None:
    """Has the kernel kill this process when the one that forked it ends."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def collect_children(*_signal: object) -> None:
    """Reaps children on SIGCHLD. Ignoring the signal would lose the record of their CPU time."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def is_alive(process: psutil.Process) -> bool:
    """Says whether the process is running and is no zombie."""
    # `is_running` also compares start times, so a reused pid is never taken for ours.
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def with_descendants(processes: Iterable[psutil.Process]) -> set[psutil.Process]:
    """Returns those of the processes that are alive, and all that descend from them."""
    family: set[psutil.Process] = set()
    for process in sorted(processes, key=lambda process: process.pid):
        if process not in family and is_alive(process):
            with suppress(psutil.Error):
                family.update([process, *process.children(recursive=True)])
    return family


def memory_with_descendants() -> int:
    """Returns the bytes that this process and its descendants use, counting shared pages once."""
    total = 0
    for process in with_descendants([psutil.Process()]):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def end_processes(processes: Iterable[psutil.Process], grace_seconds: float = 0) -> None:
    """Sends SIGTERM, then SIGKILL to any that outlast the grace, and returns when they are gone."""
    remaining = with_descendants(processes) - {psutil.Process()}
    for stop, seconds in ((psutil.Process.terminate, grace_seconds), (psutil.Process.kill, 10)):
        for process in remaining:
            with suppress(psutil.Error):
                stop(process)
        for _ in range(round(seconds / 0.05)):
            remaining = set(filter(is_alive, remaining))
            if not remaining:
                return
            time.sleep(0.05)


def _parents_of(pids: Iterable[int]) -> set[int]:
    parents = set()
    for pid in pids:
        with suppress(psutil.Error):
            parents.add(psutil.Process(pid).ppid())
    return parents


def _reap(parent_pid: int) -> None:
    family: set[psutil.Process] = set()
    with suppress(psutil.NoSuchProcess):
        family.add(psutil.Process(parent_pid))
    seen: set[int] = set()
    while True:
        # Listing descendants reads every process of the machine, so it is done only after one of
        # the known processes has started a child.
        pids = set(psutil.pids())
        if not _parents_of(pids - seen).isdisjoint(process.pid for process in family):
            family = with_descendants(family)
        seen = pids
        if select.select([sys.stdin], [], [], _SCAN_SECONDS)[0]:
            break
    end_processes((process for process in family if process.pid != parent_pid), grace_seconds=2)


if __name__ == "__main__":
    _reap(int(sys.argv[1]))
