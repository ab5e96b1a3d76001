"""The main loop of an isolated process, which a `ProcessPool` has started."""

import gc
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from omnispool.runtime.log_privacy import keep_process_private
from omnispool.runtime.processes import collect_children, die_with_parent
from omnispool.runtime.wire_format import WireFormat


@dataclass(frozen=True)
class Connection:
    """A blocking connection from an isolated process to its pool."""

    _socket: socket.socket
    _messages: WireFormat

    def send(self, message: object) -> None:
        self._socket.sendall(self._messages.with_length(message))

    def receive(self) -> Any:
        return self._messages.read(self._socket)


# A handler is called with each request, and sends its replies on the connection.
Handler = Callable[[Any, Connection], None]


def serve(handle: Handler, messages: WireFormat, niceness: int) -> None:
    """Handles requests until the pool's socket closes, as it does even if the parent is killed."""
    _handle_requests(handle, Connection(_isolate(niceness), messages))


def serve_by_forking(handle: Handler, messages: WireFormat, niceness: int) -> None:
    """Runs a fork server: for each socket that the pool sends, a fork handles its requests."""
    control = _isolate(niceness)
    signal.signal(signal.SIGCHLD, collect_children)
    # Without this, garbage collection in each fork would touch, and so copy, the shared pages.
    gc.freeze()
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if os.fork() == 0:
            try:
                control.close()
                die_with_parent()
                connection = Connection(socket.socket(fileno=descriptors[0]), messages)
                connection.send(os.getpid())
                _handle_requests(handle, connection)
            finally:
                os._exit(0)
        os.close(descriptors[0])


def _isolate(niceness: int) -> socket.socket:
    """Prepares this process for untrusted input, and returns the socket that leads to the pool."""
    keep_process_private()
    os.nice(niceness)
    # Ignore SIGTERM: the parent needs this process to finish its work while it shuts down.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would hold users' input
    return socket.socket(fileno=int(sys.argv[1]))


def _handle_requests(handle: Handler, connection: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            handle(connection.receive(), connection)
