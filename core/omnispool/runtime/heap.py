"""Returning freed memory to the system. glibc would keep most of it for later allocations."""

import ctypes
import os
import threading
import time
from contextlib import suppress

_CHECK_SECONDS = 2
_IDLE_SHARE = 0.02  # a process that uses less than this share of a core is idle
_MALLOPT_PARAMETERS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}


def adopt_malloc_variables() -> None:
    """Applies the MALLOC_* environment variables, which glibc reads only when a process starts."""
    for name, parameter in _MALLOPT_PARAMETERS.items():
        with suppress(AttributeError, KeyError):
            ctypes.CDLL(None).mallopt(parameter, int(os.environ[name]))


def trim_heap() -> None:
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)


def trim_heap_when_idle() -> None:
    """Starts a thread that trims the heap whenever this process has come to rest after work."""
    threading.Thread(target=_trim_after_work, name="heap", daemon=True).start()


def _trim_after_work() -> None:
    at_last_trim, little = 0.0, _IDLE_SHARE * _CHECK_SECONDS
    while True:
        before = time.process_time()
        time.sleep(_CHECK_SECONDS)
        if time.process_time() - before < little < before - at_last_trim:
            trim_heap()
            at_last_trim = time.process_time()
