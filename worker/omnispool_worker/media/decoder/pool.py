"""The worker's side of the decoder processes."""

import asyncio
import os
import socket
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import psutil

from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool.runtime.processes import start_helper
from omnispool_worker.media.audio.speech import SpeechWindow
from omnispool_worker.media.decoder.block_file import BLOCK_BYTES
from omnispool_worker.media.decoder.messages import (
    CommandDone,
    DecoderCommand,
    DecodingReport,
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
# A new helper costs as much as several short clips, so helpers are reused, but not for ever.
_FILES_A_HELPER = 100
_MAX_IDLE = 16
# With every core decoding, a file waits this long for a helper before it gets a new one.
_PATIENCE_SECONDS = 0.1
_MOST_READ_AHEAD = 4  # messages: a last window or two of each side of a call, and the report


class Source(Protocol):
    """Represents an input whose bytes can be read in any order."""

    size: int

    async def read(self, offset: int, length: int) -> bytes:
        """Returns this range of the input."""


@dataclass(eq=False)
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
        self._working: set[_Helper] = set()  # and not waiting for a job to take a message
        self._cores = len(os.sched_getaffinity(0))
        self._first_in_line, self._one_is_idle = asyncio.Lock(), asyncio.Event()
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

    async def _wait_for_helper(self) -> _Helper:
        """A burst of clips would otherwise fork a helper each, and be done no sooner."""
        async with self._first_in_line:
            if not self._idle and len(self._working) >= self._cores:
                self._one_is_idle.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        await self._one_is_idle.wait()
            return self._take_helper()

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
        helper, finished = await self._wait_for_helper(), False
        self._working.add(helper)
        writer, read_ahead = None, list[Any]()
        try:
            # A duplicate, so that closing the stream leaves the helper usable.
            connection = helper.connection.dup()
            reader, writer = await asyncio.open_connection(sock=connection, limit=1 << 20)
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
                        break
                    case Failure(code, explanation):
                        raise PermanentFault(code, explanation)
                    case message:
                        read_ahead.append(message)
                        # Or a clip that waits for room in the engine would keep its helper.
                        if _is_of_the_end(message) and len(read_ahead) <= _MOST_READ_AHEAD:
                            continue
                        self._working.remove(helper)
                        del message
                        while read_ahead:
                            yield read_ahead.pop(0)
                        self._working.add(helper)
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
            self._working.discard(helper)
            if writer:
                writer.transport.abort()
            helper.files += 1
            if finished and helper.files < _FILES_A_HELPER and len(self._idle) < _MAX_IDLE:
                self._idle.append(helper)
                self._one_is_idle.set()
            else:
                helper.end()
        while read_ahead:
            yield read_ahead.pop(0)


def _is_of_the_end(message: object) -> bool:
    is_a_last_window = isinstance(message, SpeechWindow) and not message.more_to_come
    return is_a_last_window or isinstance(message, DecodingReport)


async def _receive(reader: asyncio.StreamReader, seconds: float) -> Any:
    with stage("decode"):
        async with asyncio.timeout(seconds):
            (length,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
            if length > MAX_MESSAGE_BYTES:
                raise MalformedMessage(f"{length} bytes are too many.")
            return decode(await reader.readexactly(length))
