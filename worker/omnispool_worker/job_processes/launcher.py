"""Starting job processes by forking, so that they share the memory of imported modules."""

import gc
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from omnispool.runtime.heap import trim_heap_when_idle
from omnispool.runtime.log_privacy import print_traceback
from omnispool.runtime.processes import collect_children, die_with_parent
from omnispool_worker.job_processes.transport import connected_pair


class Launcher:
    """A fork server: a copy of the worker that only forks job processes.

    Create it before starting any thread. A fork copies no other threads, so any lock that they held
    would stay locked for ever.
    """

    def __init__(self, preload: Callable[[], None], serve: Callable[[socket.socket], None]) -> None:
        self._control, theirs = connected_pair()
        # Freeze before forking, or garbage collections would write to shared pages and copy them.
        gc.freeze()
        with theirs:
            if os.fork() == 0:
                self._control.close()
                _run_and_exit(lambda: _fork_on_demand(theirs, preload, serve))

    def launch(self) -> socket.socket:
        """Starts a job process and returns its socket, which reads as closed on failure."""
        ours, theirs = connected_pair()
        with theirs, suppress(OSError):
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        return ours

    def close(self) -> None:
        """Ends the launcher, and with it every process that it has started."""
        self._control.close()


def _fork_on_demand(
    control: socket.socket, preload: Callable[[], None], serve: Callable[[socket.socket], None]
) -> None:
    die_with_parent()
    # Ctrl+C or SIGTERM may reach the whole process group. Job processes must survive it, so that
    # the worker can finish its running jobs.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    with suppress(ImportError):  # the worker's preflight checks report a missing library
        preload()
    signal.signal(signal.SIGCHLD, collect_children)
    gc.freeze()  # or the children's garbage collections would copy the shared pages

    def become_job_process(descriptor: int) -> None:
        control.close()
        die_with_parent()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        trim_heap_when_idle()
        serve(socket.socket(fileno=descriptor))

    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if os.fork() == 0:
            _run_and_exit(lambda: become_job_process(descriptors[0]))
        os.close(descriptors[0])


def _run_and_exit(work: Callable[[], None]) -> NoReturn:
    try:
        work()
    except BaseException as error:
        print_traceback(error)
    finally:
        os._exit(0)  # a forked child must never return into its parent's code
