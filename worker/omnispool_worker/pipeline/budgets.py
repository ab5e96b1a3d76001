"""The limits on memory, disk and processes that all of a worker's jobs share."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractContextManager, ExitStack, aclosing
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

from omnispool.runtime.budgets import Budget, Held, Lender
from omnispool.runtime.limited_processes import MAX_LIMITED_PROCESSES
from omnispool.settings import Settings
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.media.decoder.messages import DecoderCommand
from omnispool_worker.media.decoder.pool import Decoders, Source
from omnispool_worker.pipeline.disk_room import DownloadRoom

T = TypeVar("T")

# A file counts as long once its decoder has sent this many messages, whatever its header says. A
# decoder sends one for each window of audio, or after half a second of CPU time without one, so
# this means some minutes of speech or some seconds of decoding.
_MESSAGES_OF_A_SHORT_FILE = 10


def _shares_of_disk(settings: Settings) -> tuple[int, int]:
    """Returns the bytes of disk for downloads, and those for redacted audio.

    A job keeps its downloads while it waits for space for its audio. With a single budget, such
    jobs could hold all of it and deadlock.
    """
    for_sound = settings.disk_bytes_of_a_worker // 5
    return settings.disk_bytes_of_a_worker - for_sound, for_sound


def make_budgets(settings: Settings, model_helpers: int) -> dict[str, Budget]:
    """Creates the worker's budgets, by name. They live in the main process."""
    download_bytes, sound_bytes = _shares_of_disk(settings)
    return {
        "windows": Budget(settings.worker_window_bytes),
        "decoders": Budget(settings.worker_decoders, keep_room=True),
        # A long file keeps its decoder for hours, so some decoders are reserved for short files.
        "decoders_of_long_files": Budget(max(1, settings.worker_decoders * 5 // 8), keep_room=True),
        "limited_processes": Budget(MAX_LIMITED_PROCESSES, keep_room=True),
        "model_helpers": Budget(model_helpers),
        "disk_for_downloads": Budget(download_bytes, keep_room=True),
        "disk_for_sound": Budget(sound_bytes, keep_room=True),
    }


@dataclass(frozen=True)
class WorkerBudgets:
    """One process's handles on the budgets of `make_budgets`, with their sizes."""

    least_window_bytes: int
    download_bytes: int
    sound_bytes: int
    windows: Lender
    decoders: Lender
    decoders_of_long_files: Lender
    limited_processes: Lender
    model_helpers: Lender
    disk_for_downloads: Lender
    disk_for_sound: Lender

    @classmethod
    def of(cls, settings: Settings, batch_size: int, find: Callable[[str], Lender]) -> Self:
        # Keep at most about 1.5 engine batches of decoded windows in memory, since more would only
        # wait. To enforce that, each window takes at least `least` bytes of the memory budget.
        least = settings.worker_window_bytes // (batch_size + max(8, batch_size // 2))
        lenders = (find(budget.name) for budget in fields(cls) if budget.type is Lender)
        return cls(least, *_shares_of_disk(settings), *lenders)


class JobBudgets:
    """One job's use of the worker's budgets.

    To avoid deadlocks, a job takes them in one order: disk, then a decoder, then window memory.
    """

    def __init__(
        self,
        budgets: WorkerBudgets,
        decoders: Decoders,
        job: RunningJob,
        queueing: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._budgets, self._decoders, self._job = budgets, decoders, job
        self._queueing = queueing  # pauses the job's deadline while it waits for a decoder or disk
        self.most_sound_bytes = budgets.sound_bytes * 3 // 4  # the most that one owner may reserve

    def download_room(self) -> DownloadRoom:
        budgets = self._budgets
        return DownloadRoom(
            budgets.disk_for_downloads, budgets.download_bytes, self._job.owner, self._queueing
        )

    async def room_for_sound(self, size_bytes: int) -> Held:
        """Reserves space in TMPDIR for redacted audio, up to `most_sound_bytes`."""
        amount = min(size_bytes, self.most_sound_bytes)
        with self._queueing():
            return await self._budgets.disk_for_sound.take(self._job.owner, None, amount)

    async def window(self, size_bytes: int) -> Held:
        """Reserves memory for a window of decoded media, waiting if necessary."""
        amount = max(size_bytes, self._budgets.least_window_bytes)
        return await self._budgets.windows.take(self._job.tenant, self._job.name, amount)

    async def use_limited_process(self, blocking_call: Callable[[], T]) -> T:
        """Runs the call in a thread, once the owner may use a limited process."""
        grant = await self._budgets.limited_processes.take(self._job.owner)
        return await _hold_until_done(asyncio.to_thread(blocking_call), grant)

    async def use_model_helper(self, call: Callable[[], Awaitable[T]]) -> T:
        """Makes the call once it is the job's turn to use a helper model."""
        grant = await self._budgets.model_helpers.take(self._job.tenant, self._job.name)
        return await _hold_until_done(call(), grant)

    async def decoder(self) -> Held:
        """Waits for the job's turn to run a decoder."""
        with self._queueing():
            return await self._budgets.decoders.take(self._job.tenant)

    async def decode(self, command: DecoderCommand, source: Source) -> AsyncGenerator[Any]:
        """Runs the command in a decoder, within the budgets, and yields its messages.

        If the file turns out to be long and the decoders for long files are all taken, the job
        gives up its decoder and waits. The file is then decoded from the start again, and the
        messages already yielded are skipped.
        """
        long_files, tenant = self._budgets.decoders_of_long_files, self._job.tenant
        passed_on = 0
        with await self.decoder(), ExitStack() as held:
            received = 0
            async with aclosing(self._decoders.run(command, source)) as messages:
                async for message in messages:
                    received += 1
                    if received == _MESSAGES_OF_A_SHORT_FILE:
                        grant = await long_files.take_if_free(tenant)
                        if grant is None:
                            break
                        held.enter_context(grant)
                    if message is not None:
                        passed_on += 1
                        yield message
                else:
                    return
        # Free the last message before waiting, since no budget accounts for its decoded media.
        del message
        with self._queueing():
            grant = await long_files.take(tenant)
        with grant, await self.decoder():
            async with aclosing(self._decoders.run(command, source)) as messages:
                async for message in messages:
                    if message is None:
                        continue
                    passed_on -= 1
                    if passed_on < 0:
                        yield message


async def _hold_until_done(work: Awaitable[T], grant: Held) -> T:
    """Awaits the work, and holds the grant until it ends even if the job is cancelled.

    Cancelling a job does not stop the isolated process that is working for it.
    """
    running = asyncio.ensure_future(work)
    running.add_done_callback(lambda _: grant.release())
    return await asyncio.shield(running)
