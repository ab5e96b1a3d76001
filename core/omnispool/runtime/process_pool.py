"""A pool of isolated processes, for work on users' input that may crash, hang or run away.

The decoders, the helper models and the limited processes each have one such pool. A process takes
one request at a time, so killing it harms nobody else, and the next request gets a new one. It has
one socket and none of our credentials. `isolated_process` is the other end of that socket.
"""

import asyncio
import math
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from omnispool.runtime.processes import is_alive
from omnispool.runtime.wire_format import MalformedMessage, WireFormat

_INHERITED_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "LANG")
_FORK_SECONDS = 120  # the first fork waits until the fork server has loaded its libraries
_MAX_IDLE = 16
_PROCESS_ID = WireFormat([int])


@dataclass(eq=False)
class _Member:
    connection: socket.socket
    process: psutil.Process | None  # unknown until a forked process has sent its id
    uses: int = 0

    def kill(self) -> None:
        if self.process:
            with suppress(psutil.Error):
                self.process.kill()
        self.connection.close()


class ProcessFailed(Exception):
    """An isolated process died, hung or sent a malformed message, and has been killed."""

    def __init__(self, process: psutil.Process | None, hung: bool) -> None:
        super().__init__("hung" if hung else "crashed")
        self.process, self.hung = process, hung


@dataclass(frozen=True)
class AsyncConnection:
    """Exchanges messages with one isolated process, on an event loop."""

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    _messages: WireFormat

    def send(self, message: object) -> None:
        self._writer.write(self._messages.with_length(message))

    async def receive(self, timeout_seconds: float) -> Any:
        async with asyncio.timeout(timeout_seconds):
            return await self._messages.read_async(self._reader)


class ProcessPool:
    """Starts, reuses, kills and replaces the processes that run one module.

    A process is started whenever none is idle. Callers bound their number with a `Budget`, which
    also shares the processes fairly between owners.

    With `forks`, the module is run once, as a fork server, and each process is forked from that in
    milliseconds. The module must then call `serve_by_forking` in place of `serve`, and the pool is
    used through `connect` only.
    """

    def __init__(
        self,
        module: str,
        messages: WireFormat,
        environment: dict[str, str] | None = None,
        *,
        forks: bool = False,
        max_uses: float = math.inf,
    ) -> None:
        self._module, self._messages, self._environment = module, messages, environment or {}
        self._max_uses = max_uses
        self._idle: list[_Member] = []
        self._fork_server = self._run_module() if forks else None

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def call(self, request: object) -> Any:
        """Sends one message and blocks until the answer comes. Threads may call this together."""
        with self._borrow() as member:
            member.connection.sendall(self._messages.with_length(request))
            return self._messages.read(member.connection)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[AsyncConnection]:
        """Lends a process to the block, which must read all that the process will send.

        Any exception that leaves the block kills the process, and so does a cancellation.
        """
        with self._borrow() as member:
            # The stream gets a duplicate, so that closing it leaves the process usable.
            duplicate = member.connection.dup()
            reader, writer = await asyncio.open_connection(sock=duplicate, limit=1 << 20)
            try:
                if member.process is None:
                    async with asyncio.timeout(_FORK_SECONDS):
                        member.process = psutil.Process(await _PROCESS_ID.read_async(reader))
                yield AsyncConnection(reader, writer, self._messages)
            finally:
                writer.transport.abort()

    def close(self) -> None:
        """Kills the idle processes and the fork server, whose forks die with it."""
        while self._idle:
            self._idle.pop().kill()
        if self._fork_server and (process := self._fork_server.process):
            self._fork_server.kill()
            process.wait()

    @contextmanager
    def _borrow(self) -> Iterator[_Member]:
        member, is_reusable = self._take_idle() or self._start(), False
        try:
            yield member
            member.uses += 1
            is_reusable = member.uses < self._max_uses and len(self._idle) < _MAX_IDLE
        except (EOFError, ConnectionError, MalformedMessage, psutil.NoSuchProcess):
            raise ProcessFailed(member.process, hung=False) from None
        except TimeoutError:
            raise ProcessFailed(member.process, hung=True) from None
        finally:
            if is_reusable:
                self._idle.append(member)
            else:
                member.kill()

    def _take_idle(self) -> _Member | None:
        if self._fork_server and not _is_alive(self._fork_server):
            self.close()  # its forks may still look alive, but are about to die
            self._fork_server = self._run_module()
        with suppress(IndexError):  # checking for an empty list first would race other threads
            while not _is_alive(member := self._idle.pop()):
                member.kill()
            return member
        return None

    def _start(self) -> _Member:
        if self._fork_server is None:
            return self._run_module()
        ours, theirs = socket.socketpair()
        # If the fork server has just died, `ours` reads as closed, which is reported as a crash.
        with theirs, suppress(OSError):
            socket.send_fds(self._fork_server.connection, [b"."], [theirs.fileno()])
        return _Member(ours, None)

    def _run_module(self) -> _Member:
        return _Member(*start_isolated(self._module, self._environment))


def start_isolated(module: str, environment: dict[str, str]) -> tuple[socket.socket, psutil.Popen]:
    """Runs a module that calls `serve` or `serve_by_forking`. Returns its socket and process."""
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    ours, theirs = socket.socketpair()
    with theirs:
        process = psutil.Popen(
            [sys.executable, "-m", module, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            stdin=subprocess.DEVNULL,
            env=inherited | environment,
            # Its own group keeps Ctrl-C from it. Its own session would too, but Linux may weigh
            # sessions equally, and the process's lower priority would then count for nothing.
            process_group=0,
        )
    return ours, process


def _is_alive(member: _Member) -> bool:
    return member.process is not None and is_alive(member.process)
