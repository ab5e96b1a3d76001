"""Breaking down a worker's CPU time by kind of process."""

from collections import defaultdict
from contextlib import suppress

import psutil

MAIN, JOB_PROCESSES, DECODERS, ENGINE = "main process", "job processes", "decoders", "engine"


def cpu_seconds_by_role(worker_pid: int) -> dict[str, float]:
    """Returns the CPU time that each kind of process has used since it started.

    The time of a process that has ended is counted for its parent, unless that is the main process.
    """
    main = psutil.Process(worker_pid)
    spent = defaultdict(float, {MAIN: sum(main.cpu_times()[:2])})
    for process in main.children(recursive=True):
        with suppress(psutil.Error):
            spent[_role(process, main)] += sum(process.cpu_times()[:4])
    return spent


def _role(process: psutil.Process, main: psutil.Process) -> str:
    command = " ".join(process.cmdline())
    if process.name().startswith("VLLM") or "omnispool_worker.engine." in command:
        return ENGINE
    if process.cmdline() == main.cmdline():
        return JOB_PROCESSES
    return DECODERS if "decoder.process" in command else "other processes"
