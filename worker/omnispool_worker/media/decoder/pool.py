"""The worker's side of the decoder processes."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Protocol

from omnispool.errors import Code, PermanentFault, TransientFault
from omnispool.runtime.process_pool import AsyncConnection, ProcessFailed, ProcessPool
from omnispool.runtime.wire_format import MalformedMessage
from omnispool_worker.media.audio.speech import SpeechWindow
from omnispool_worker.media.decoder.block_file import BLOCK_BYTES
from omnispool_worker.media.decoder.messages import (
    CommandDone,
    DecoderCommand,
    DecodingReport,
    Failure,
    ReadRequest,
)
from omnispool_worker.media.decoder.wire_format import DECODER_MESSAGES
from omnispool_worker.metrics import stage

ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Without these, glibc returns each freed block of samples to the kernel, and the next block
    # costs page faults.
    "MALLOC_MMAP_THRESHOLD_": str(8 * 1024**2),
    "MALLOC_TRIM_THRESHOLD_": str(16 * 1024**2),
}
# A decoder process is reused for this many files, since starting one costs as much as decoding
# several short clips.
_FILES_PER_DECODER = 100
_IDLE_SECONDS = 5
# While every core is decoding, a file waits this long for an idle decoder before it gets a new one.
_WAIT_FOR_IDLE_SECONDS = 0.1
# Up to this many of a file's final messages are buffered, so that its decoder is freed early. That
# covers the last window or two of each channel of a phone call, and the `DecodingReport`.
_MAX_BUFFERED = 4


class Source(Protocol):
    """An input whose bytes can be read in any order."""

    size: int

    async def read(self, offset: int, length: int) -> bytes:
        """Returns this range of the input."""


class Decoders:
    """Runs commands on files in a pool of decoder processes."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._pool = ProcessPool(
            f"{__package__}.process",
            DECODER_MESSAGES,
            ENVIRONMENT,
            forks=True,
            max_uses=_FILES_PER_DECODER,
            idle_seconds=_IDLE_SECONDS,
            min_idle=1,
        )
        # One token for each busy decoder. A decoder whose caller is not reading does not count.
        self._working: set[object] = set()
        self._cores = len(os.sched_getaffinity(0))
        self._first_in_line, self._one_finished = asyncio.Lock(), asyncio.Event()

    def close(self) -> None:
        """Ends every decoder."""
        self._pool.close()

    async def run(self, command: DecoderCommand, source: Source) -> AsyncGenerator[Any]:
        """Runs a command and yields its messages, with None as a sign of life between them.

        The decoder pauses while the caller is not reading, and is killed if the caller stops early.
        """
        await self._wait_for_a_core()
        self._working.add(token := object())
        buffered: list[Any] = []
        try:
            async with self._pool.connect() as decoder:
                decoder.send(command)
                decoder.send(source.size)
                while not isinstance(message := await self._receive(decoder, source), CommandDone):
                    buffered.append(message)
                    # Buffer the last messages, so that the decoder is free while the clip waits for
                    # the engine.
                    if _is_among_the_last(message) and len(buffered) <= _MAX_BUFFERED:
                        continue
                    self._working.remove(token)
                    del message  # the caller alone decides how long a window stays in memory
                    while buffered:
                        yield buffered.pop(0)
                    self._working.add(token)
        except ProcessFailed as failure:
            what = "made no progress on" if failure.hung else "crashed on"
            message = f"The decoder {what} {command.name}. Try converting it to another format."
            raise TransientFault(Code.DECODER_CRASHED, message) from None
        finally:
            self._working.discard(token)
            self._one_finished.set()
        while buffered:
            yield buffered.pop(0)

    async def _wait_for_a_core(self) -> None:
        """Waits briefly for a decoder to finish, if none is idle and every core is busy.

        Otherwise a burst of clips would fork a decoder each, and finish no sooner.
        """
        async with self._first_in_line:
            if not self._pool.has_idle and len(self._working) >= self._cores:
                self._one_finished.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_WAIT_FOR_IDLE_SECONDS):
                        await self._one_finished.wait()

    async def _receive(self, decoder: AsyncConnection, source: Source) -> Any:
        """Returns the decoder's next message for the job, and serves its reads meanwhile."""
        while True:
            with stage("decode"):
                message = await decoder.receive(self._stall_seconds)
            match message:
                case ReadRequest(offset, length):
                    if not (0 <= offset < source.size and 0 < length <= BLOCK_BYTES):
                        raise MalformedMessage("This is not a block of the file.")
                    decoder.send(await source.read(offset, length))
                case Failure(code, explanation):
                    raise PermanentFault(code, explanation)
                case _:
                    return message


def _is_among_the_last(message: object) -> bool:
    is_a_last_window = isinstance(message, SpeechWindow) and not message.more_to_come
    return is_a_last_window or isinstance(message, DecodingReport)
