"""The worker's side of the decoder processes."""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Protocol

import psutil

from omnispool.errors import Code, OmnispoolError, PassingFault
from omnispool_worker.media.messages import LENGTH, Order, ReadRequest, encode
from omnispool_worker.metrics import stage

_INHERITED = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "LANG")
_START_SECONDS = 120


class Source(Protocol):
    size: int

    async def read(self, offset: int, length: int) -> bytes: ...


class Decoders:
    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._start_parent()

    def _start_parent(self) -> None:
        self._control, theirs = socket.socketpair()
        # Files from anyone are parsed there, so it gets none of our secrets.
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        with theirs:
            self._parent = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.decoder_process", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=environment | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )

    def close(self) -> None:
        self._control.close()
        self._parent.kill()
        self._parent.wait()

    def _fork(self) -> socket.socket:
        if self._parent.poll() is not None:
            self._control.close()
            self._start_parent()
        ours, theirs = socket.socketpair()
        # If the parent has just died, `ours` reads as closed, which is reported as a crash.
        with theirs, suppress(OSError):
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        return ours

    async def run(self, order: Order, source: Source) -> AsyncGenerator[Any]:
        """The order's messages. The decoder waits while we do, and dies when this is closed."""
        reader, writer = await asyncio.open_connection(sock=self._fork(), limit=1 << 20)
        process = None
        try:
            process = psutil.Process(await _receive(reader, _START_SECONDS))
            writer.write(encode((order, source.size)))
            while True:
                match await _receive(reader, self._stall_seconds):
                    case ReadRequest(offset, length):
                        writer.write(encode(await source.read(offset, length)))
                    case StopIteration():
                        return
                    case OmnispoolError() as error:
                        raise error
                    case None:
                        pass
                    case message:
                        yield message
        except (EOFError, ConnectionError, psutil.NoSuchProcess, TimeoutError) as error:
            what = "made no progress on" if isinstance(error, TimeoutError) else "crashed on"
            message = f"The decoder {what} {order.name}. Try converting it to another format."
            raise PassingFault(Code.DECODER_CRASHED, message) from None
        finally:
            if process:
                with suppress(psutil.Error):
                    process.kill()
            writer.transport.abort()


async def _receive(reader: asyncio.StreamReader, seconds: float) -> Any:
    with stage("decode"):
        async with asyncio.timeout(seconds):
            (length,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
            return pickle.loads(await reader.readexactly(length))
