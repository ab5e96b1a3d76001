"""The worker's side of the decoder processes."""

import asyncio
import socket
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import psutil

from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool.runtime.processes import start_helper
from omnispool_worker.media.decoder.block_file import BLOCK_BYTES
from omnispool_worker.media.decoder.messages import (
    CommandDone,
    DecoderCommand,
    Failure,
    ReadRequest,
)
from omnispool_worker.media.decoder.wire_format import (
    LENGTH,
    MAX_MESSAGE_BYTES,
    MalformedMessage,
    decode,
    encode,
)
from omnispool_worker.metrics import stage

ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Or glibc hands each block of samples back to the kernel, and the next is faulted in afresh.
    "MALLOC_MMAP_THRESHOLD_": str(8 * 1024**2),
    "MALLOC_TRIM_THRESHOLD_": str(16 * 1024**2),
}
_START_SECONDS = 120
# A fork costs as much as decoding a short clip, so helpers are reused, but not for ever.
_FILES_A_HELPER = 100
_MAX_IDLE = 16


class Source(Protocol):
    """Represents an input whose bytes can be read in any order."""

    size: int

    async def read(self, offset: int, length: int) -> bytes:
        """Returns this range of the input."""


@dataclass
class _Helper:
    connection: socket.socket
    process: psutil.Process | None = None
    files: int = 0

    def end(self) -> None:
        if self.process:
            with suppress(psutil.Error):
                self.process.kill()
        self.connection.close()


class Decoders:
    """Starts and reuses the decoder processes."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._idle: list[_Helper] = []
        self._start_parent()

    def _start_parent(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            module = f"{__package__}.process"
            self._parent = start_helper(module, theirs.fileno(), **ENVIRONMENT)

    def close(self) -> None:
        """Ends every decoder."""
        while self._idle:
            self._idle.pop().end()
        self._control.close()
        self._parent.kill()
        self._parent.wait()

    def _take_helper(self) -> _Helper:
        while self._idle:
            helper = self._idle.pop()
            if self._parent.poll() is None and helper.process and helper.process.is_running():
                return helper
            helper.end()
        if self._parent.poll() is not None:
            self._control.close()
            self._start_parent()
        ours, theirs = socket.socketpair()
        # If the parent has just died, `ours` reads as closed, which is reported as a crash.
        with theirs, suppress(OSError):
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        return _Helper(ours)

    async def run(self, command: DecoderCommand, source: Source) -> AsyncGenerator[Any]:
        """Runs a command and yields its messages, with None as a sign of life between them.

        The decoder waits while we do, and dies when this is closed.
        """
        helper, finished = self._take_helper(), False
        # A duplicate, so that closing the stream leaves the helper usable.
        reader, writer = await asyncio.open_connection(sock=helper.connection.dup(), limit=1 << 20)
        try:
            helper.process = helper.process or psutil.Process(
                await _receive(reader, _START_SECONDS)
            )
            writer.write(encode(command) + encode(source.size))
            while True:
                match await _receive(reader, self._stall_seconds):
                    case ReadRequest(offset, length):
                        if not (0 <= offset < source.size and 0 < length <= BLOCK_BYTES):
                            raise MalformedMessage("This is not a block of the file.")
                        writer.write(encode(await source.read(offset, length)))
                    case CommandDone():
                        finished = True
                        return
                    case Failure(code, explanation):
                        raise PermanentFault(code, explanation)
                    case message:
                        yield message
        except (
            EOFError,
            ConnectionError,
            MalformedMessage,
            psutil.NoSuchProcess,
            TimeoutError,
        ) as error:
            what = "made no progress on" if isinstance(error, TimeoutError) else "crashed on"
            message = f"The decoder {what} {command.name}. Try converting it to another format."
            raise TransientFault(Code.DECODER_CRASHED, message) from None
        finally:
            writer.transport.abort()
            helper.files += 1
            if finished and helper.files < _FILES_A_HELPER and len(self._idle) < _MAX_IDLE:
                self._idle.append(helper)
            else:
                helper.end()


async def _receive(reader: asyncio.StreamReader, seconds: float) -> Any:
    with stage("decode"):
        async with asyncio.timeout(seconds):
            (length,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
            if length > MAX_MESSAGE_BYTES:
                raise MalformedMessage(f"{length} bytes are too many.")
            return decode(await reader.readexactly(length))
