"""Starting job processes by forking, so that they share the memory of what is imported."""

import gc
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from omnispool.runtime.log_privacy import print_traceback
from omnispool.runtime.processes import collect_children, die_with_parent
from omnispool_worker.job_processes.transport import connected_pair


class Launcher:
    """Represents a copy of the worker that does nothing but fork.

    Make it before any thread, since a fork copies none, and their locks would stay held.
    """

    def __init__(self, preload: Callable[[], None], serve: Callable[[socket.socket], None]) -> None:
        self._control, theirs = connected_pair()
        with theirs:
            if os.fork() == 0:
                self._control.close()
                _run_and_exit(lambda: _fork_on_demand(theirs, preload, serve))

    def launch(self) -> socket.socket:
        """Returns the connection to a new process. It reads as closed if none can be started."""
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
    # A signal to the whole group means that the worker drains, for which it needs them.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    with suppress(ImportError):  # the worker's own checks report that
        preload()
    signal.signal(signal.SIGCHLD, collect_children)
    gc.freeze()  # so that children do not copy pages just to scan them

    def become_job_process(descriptor: int) -> None:
        control.close()
        die_with_parent()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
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
        os._exit(0)  # or it would go on with the code of the process that it was copied from
