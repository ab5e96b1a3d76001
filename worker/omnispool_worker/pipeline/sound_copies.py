"""Decoding a job's input again, to store a copy of its sound as an artifact of the result."""

import asyncio
import tempfile
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import IO, Protocol

from omnispool.errors import Code, TransientFault
from omnispool.schemas.results import Result
from omnispool_worker.media.audio.copying import DecodeSound, SoundBlock
from omnispool_worker.metrics import stage
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.disk_room import too_large_for_the_disk


class SoundWriter(Protocol):
    def add(self, block: SoundBlock) -> None:
        """Takes the next samples of the job's range."""

    def finish(self) -> None:
        """Completes the file."""


@dataclass(frozen=True)
class SoundCopy:
    artifact: str
    name: str  # what error messages call the copy
    stage: str
    most_bytes: int  # an estimate of the size, for reserving disk space
    writer_to: Callable[[IO[bytes]], SoundWriter]
    as_recorded: bool = False


async def store_copy(attempt: Attempt, result: Result, copy: SoundCopy) -> None:
    name, track = attempt.input_name(0), result.inputs[0].track or 0
    command = DecodeSound(name, attempt.limits, track, attempt.wanted, copy.as_recorded)
    most_bytes = attempt.budgets.most_sound_bytes
    room = await attempt.budgets.room_for_sound(copy.most_bytes)
    try:
        with room, tempfile.TemporaryFile() as file:
            writer = copy.writer_to(file)
            async with aclosing(attempt.budgets.decode(command, attempt.sources[0])) as blocks:
                async for block in blocks:
                    with stage(copy.stage):
                        await asyncio.to_thread(writer.add, block)
                    if file.tell() > most_bytes:
                        raise too_large_for_the_disk(copy.name, most_bytes)
            await asyncio.to_thread(writer.finish)
            uri = await asyncio.to_thread(attempt.work.store_audio, copy.artifact, file)
    except OSError as error:
        message = f"{copy.name} could not be saved in the worker's TMPDIR: {error.strerror}."
        raise TransientFault(Code.INTERNAL_ERROR, message) from None
    result.artifacts[copy.artifact] = uri
