"""Keeping a process from the CPU, as a busy machine does."""

import os
import subprocess
from contextlib import contextmanager


@contextmanager
def starved(process):
    """Leaves the process's main thread a seventieth of one core, at most."""
    core = {min(os.sched_getaffinity(0))}
    rival = subprocess.Popen(["yes"], stdout=subprocess.DEVNULL)
    try:
        for pid in (rival.pid, process.pid):
            os.sched_setaffinity(pid, core)
        process.nice(19)
        yield
    finally:
        rival.terminate()
        rival.wait()
