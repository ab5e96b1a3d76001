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
import threading
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from omnispool.runtime.processes import is_alive, with_descendants
from omnispool.runtime.stalls import Stall
from omnispool.runtime.wire_format import MalformedMessage, WireFormat

_INHERITED_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "LANG", "CC")
# How long to wait for a forked process to start. It is long because the first fork has to wait for
# the fork server to load its libraries.
_FORK_SECONDS = 120
_MAX_IDLE = 16
_CHECK_SECONDS = 0.5
_PROCESS_ID = WireFormat([int])


@dataclass(eq=False)
class _Member:
    connection: socket.socket
    process: psutil.Process | None  # unknown until a forked process has sent its id
    uses: int = 0
    idle_checks: int = 0
    stall: Stall | None = None  # set while the pool waits for a message from the process
    hung: bool = False

    @contextmanager
    def awaited(self, stall_seconds: float) -> Iterator[None]:
        self.stall = Stall(stall_seconds)
        try:
            yield
        finally:
            self.stall = None

    def give_up(self) -> None:
        """Marks the process as hung, and shuts down its socket to wake the waiting caller.

        Killing the process would not wake the caller if the process is stuck in the kernel.
        """
        self.hung = True
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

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

    _member: _Member
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    _messages: WireFormat

    def send(self, message: object) -> None:
        self._writer.write(self._messages.with_length(message))

    async def receive(self, stall_seconds: float) -> Any:
        with self._member.awaited(stall_seconds):
            return await self._messages.read_async(self._reader)


class ProcessPool:
    """Starts, reuses, kills and replaces the processes that run one module.

    A process is started whenever none is idle. Callers bound their number with a `Budget`, which
    also shares the processes fairly between owners. All but `min_idle` are ended once they have
    been idle for `idle_seconds`, to free their memory. A process that keeps its caller waiting for
    `stall_seconds`, as measured by `Stall`, is killed as hung.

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
        idle_seconds: float = math.inf,
        min_idle: int = 0,
    ) -> None:
        self._module, self._messages, self._environment = module, messages, environment or {}
        self._max_uses, self._idle_seconds, self._min_idle = max_uses, idle_seconds, min_idle
        self._idle: list[_Member] = []
        self._lent: set[_Member] = set()
        self._is_watched, self._watch_lock = False, threading.Lock()
        self._fork_server = self._run_module() if forks else None

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def call(self, request: object, stall_seconds: float) -> Any:
        """Sends one message and blocks until the answer comes. Threads may call this together."""
        with self._borrow() as member, member.awaited(stall_seconds):
            member.connection.sendall(self._messages.with_length(request))
            return self._messages.read(member.connection)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[AsyncConnection]:
        """Lends a process to the `async with` block, which must read all of its replies.

        Any exception that leaves the block kills the process, and so does a cancellation.
        """
        with self._borrow() as member:
            # Give asyncio a duplicate socket, so that closing the stream leaves the original open.
            duplicate = member.connection.dup()
            reader, writer = await asyncio.open_connection(sock=duplicate, limit=1 << 20)
            try:
                if member.process is None:
                    with member.awaited(_FORK_SECONDS):
                        member.process = psutil.Process(await _PROCESS_ID.read_async(reader))
                yield AsyncConnection(member, reader, writer, self._messages)
            finally:
                writer.transport.abort()

    def close(self) -> None:
        """Kills the idle processes and the fork server, whose forks die with it."""
        for member in self._idle.copy():
            self._retire(member)
        if self._fork_server and (process := self._fork_server.process):
            self._fork_server.kill()
            process.wait()

    @contextmanager
    def _borrow(self) -> Iterator[_Member]:
        member, is_reusable = self._take_idle() or self._start(), False
        try:
            self._watch(member)
            yield member
            member.uses, member.idle_checks = member.uses + 1, 0
            is_worn = member.hung or member.uses >= self._max_uses
            is_reusable = not is_worn and len(self._idle) < _MAX_IDLE
        except (EOFError, ConnectionError, MalformedMessage, psutil.NoSuchProcess):
            if member.hung and member.process is None:
                # The fork never started, so the fork server itself is hung. Kill the server, and
                # the next request starts a new one.
                self.close()
            raise ProcessFailed(member.process, member.hung) from None
        finally:
            with self._watch_lock:
                self._lent.discard(member)
                if is_reusable:
                    self._idle.append(member)
            if not is_reusable:
                member.kill()

    def _watch(self, member: _Member) -> None:
        with self._watch_lock:
            self._lent.add(member)
            if not self._is_watched:
                threading.Thread(target=self._check_members, name="pool", daemon=True).start()
                self._is_watched = True

    def _check_members(self) -> None:
        """Gives up on hung processes and ends idle ones, until none is left to watch."""
        while True:
            time.sleep(_CHECK_SECONDS)
            with self._watch_lock:
                if not self._lent and len(self._idle) <= self._min_idle:
                    self._is_watched = False
                    return
            for member in self._lent.copy():
                stall = member.stall
                if stall and stall.is_hung_after(_CHECK_SECONDS, self._processes_of(member)):
                    member.give_up()
            for member in self._idle[: -self._min_idle or None]:  # spare the most recently used
                member.idle_checks += 1
                if member.idle_checks * _CHECK_SECONDS > self._idle_seconds:
                    self._retire(member)
                    # Reap the killed process, so that it does not stay as a zombie.
                    with suppress(psutil.Error):
                        if member.process:
                            member.process.wait(_CHECK_SECONDS)

    def _processes_of(self, member: _Member) -> Iterable[psutil.Process]:
        if member.process:
            return [member.process]
        # The forked process has not reported its pid yet, so watch the fork server and all its
        # descendants instead.
        server = self._fork_server and self._fork_server.process
        return with_descendants([server] if server else [])

    def _retire(self, member: _Member) -> None:
        # `remove` raises ValueError if another thread has just borrowed this process.
        with suppress(ValueError):
            self._idle.remove(member)
            member.kill()

    def _take_idle(self) -> _Member | None:
        if self._fork_server and not _is_alive(self._fork_server):
            # Discard the dead server's idle forks. They may look alive, but are about to die.
            self.close()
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
            # A new process group shields the child from Ctrl-C. A new session would too, but Linux
            # may share CPU equally between sessions, which would cancel the child's niceness.
            process_group=0,
        )
    return ours, process


def _is_alive(member: _Member) -> bool:
    return member.process is not None and is_alive(member.process)
