"""What a worker's jobs may hold between them, however many and however long they are."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractContextManager, ExitStack, aclosing
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

from omnispool.runtime.budgets import Budget, Held, Lender
from omnispool.runtime.helpers import MAX_HELPERS
from omnispool.settings import Settings
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.media.decoder.messages import DecoderCommand
from omnispool_worker.media.decoder.pool import Decoders, Source
from omnispool_worker.pipeline.disk_room import DownloadRoom

T = TypeVar("T")

# A decoder sends a message for each window, and for each half second of CPU time that gives none.
# So a file is long after some minutes of speech or some seconds of work, whatever its header says.
_MESSAGES_OF_A_SHORT_FILE = 10


def _shares_of_disk(settings: Settings) -> tuple[int, int]:
    """For downloads, and for redacted sound.

    A job keeps its downloads while it waits for room for its sound. From one budget, such jobs
    could hold all of it and wait for each other.
    """
    for_sound = settings.disk_bytes_of_a_worker // 5
    return settings.disk_bytes_of_a_worker - for_sound, for_sound


def make_budgets(settings: Settings, model_helpers: int) -> dict[str, Budget]:
    """Returns the one set of budgets that all of a worker's jobs share, by name."""
    download_bytes, sound_bytes = _shares_of_disk(settings)
    return {
        "windows": Budget(settings.worker_window_bytes),
        "decoders": Budget(settings.worker_decoders, keep_room=True),
        # Long files keep theirs for hours, so they may have fewer than one owner may have in all.
        "decoders_of_long_files": Budget(max(1, settings.worker_decoders * 5 // 8), keep_room=True),
        "helpers": Budget(MAX_HELPERS, keep_room=True),
        "model_helpers": Budget(model_helpers),
        "disk_for_downloads": Budget(download_bytes, keep_room=True),
        "disk_for_sound": Budget(sound_bytes, keep_room=True),
    }


@dataclass(frozen=True)
class WorkerBudgets:
    """Gives a process's jobs their way to those budgets."""

    least_window_bytes: int
    download_bytes: int
    sound_bytes: int
    windows: Lender
    decoders: Lender
    decoders_of_long_files: Lender
    helpers: Lender
    model_helpers: Lender
    disk_for_downloads: Lender
    disk_for_sound: Lender

    @classmethod
    def of(cls, settings: Settings, batch_size: int, find: Callable[[str], Lender]) -> Self:
        """Finds each budget by its name."""
        # More than a batch and a half would only wait, so a small window counts as this large.
        least = settings.worker_window_bytes // (batch_size + max(8, batch_size // 2))
        lenders = (find(budget.name) for budget in fields(cls) if budget.type is Lender)
        return cls(least, *_shares_of_disk(settings), *lenders)


class JobBudgets:
    """Takes from the worker's budgets for one job, which takes disk, a decoder, then windows."""

    def __init__(
        self,
        budgets: WorkerBudgets,
        decoders: Decoders,
        job: RunningJob,
        queueing: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._budgets, self._decoders, self._job = budgets, decoders, job
        self._queueing = queueing  # entered while the job waits for a decoder or for disk
        self.most_sound_bytes = budgets.sound_bytes * 3 // 4  # as one owner may have

    def download_room(self) -> DownloadRoom:
        """Returns what the job's downloads reserve their room with."""
        budgets = self._budgets
        return DownloadRoom(
            budgets.disk_for_downloads, budgets.download_bytes, self._job.owner, self._queueing
        )

    async def room_for_sound(self, size_bytes: int) -> Held:
        """Waits for room in TMPDIR for a file of this size, or of `most_sound_bytes`."""
        amount = min(size_bytes, self.most_sound_bytes)
        with self._queueing():
            return await self._budgets.disk_for_sound.take(self._job.owner, None, amount)

    async def window(self, size_bytes: int) -> Held:
        """Waits for room to hold decoded media in memory."""
        amount = max(size_bytes, self._budgets.least_window_bytes)
        return await self._budgets.windows.take(self._job.tenant, self._job.name, amount)

    async def use_helper(self, blocking_call: Callable[[], T]) -> T:
        """Runs it in a thread, when it is the owner's turn to use a helper process."""
        grant = await self._budgets.helpers.take(self._job.owner)
        return await _run_to_its_end(asyncio.to_thread(blocking_call), grant)

    async def use_model_helper(self, call: Callable[[], Awaitable[T]]) -> T:
        """Makes the call, when it is the job's turn to use a process with helper models."""
        grant = await self._budgets.model_helpers.take(self._job.tenant, self._job.name)
        return await _run_to_its_end(call(), grant)

    async def decoder(self) -> Held:
        """Waits for the right to run one decoder at a time."""
        with self._queueing():
            return await self._budgets.decoders.take(self._job.tenant)

    async def decode(self, command: DecoderCommand, source: Source) -> AsyncGenerator[Any]:
        """Yields the command's messages, from a decoder that is within the budget.

        A file that turns out to be long, when long files have all that they may, gives its decoder
        up and waits. Its first minutes are then decoded again, and passed over.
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
        del message  # a window, which is not counted and would be kept throughout the wait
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


async def _run_to_its_end(work: Awaitable[T], grant: Held) -> T:
    """A helper works on if its job is stopped, and counts as the owner's until it is done."""
    running = asyncio.ensure_future(work)
    running.add_done_callback(lambda _: grant.release())
    return await asyncio.shield(running)
