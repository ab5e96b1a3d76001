"""Reserving space in the worker's TMPDIR for one job's downloads.

Jobs that each held some space and waited for more could deadlock. So a job takes more only if it is
free at once. Otherwise the job drops its files, waits for all the space that it needs, and
downloads them again.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Self

from omnispool.errors import Code, PermanentFault
from omnispool.runtime.budgets import Lender

_LEAST_GUESS_BYTES = 1024**2


class NoRoomNow(Exception):
    """The job must close its downloads, and then wait for `wanted_bytes` of space."""

    def __init__(self, wanted_bytes: int) -> None:
        super().__init__(wanted_bytes)
        self.wanted_bytes = wanted_bytes


def too_large_for_the_disk(what: str, most_bytes: int) -> PermanentFault:
    message = (
        f"{what} would take more than the {most_bytes} bytes that one job may have for that in "
        "the worker's TMPDIR (OMNISPOOL_WORKER_DISK_BYTES)."
    )
    return PermanentFault(Code.FILE_TOO_LARGE, message)


class DownloadRoom:
    """One job's reserved space. Leaving the `with` block releases it."""

    def __init__(
        self,
        budget: Lender,
        capacity: int,
        owner: str,
        queueing: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._budget, self._owner = budget, owner
        self._queueing = queueing  # pauses the job's deadline while it waits
        self._most = capacity * 3 // 4  # the most that one owner may reserve
        self._grants = ExitStack()
        self._reserved = self._used = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._grants.close()

    async def expect(self, size_bytes: int) -> None:
        """Reserves space for a file of known size, before any of it is downloaded."""
        await self._reserve(self._used + size_bytes, wanted=self._used + size_bytes)

    async def use(self, size_bytes: int) -> None:
        """Counts bytes that are about to be written."""
        self._used += size_bytes
        # The download's final size is unknown, so reserve double what is used. That keeps the
        # reservations few, and each one that is refused makes the download start again.
        await self._reserve(self._used, wanted=max(2 * self._used, _LEAST_GUESS_BYTES))

    async def start_again_with(self, size_bytes: int) -> None:
        """Releases all space and waits for this much. Close the job's files first."""
        self._grants.close()
        with self._queueing():
            self._grants.enter_context(await self._budget.take(self._owner, None, size_bytes))
        self._reserved, self._used = size_bytes, 0

    async def _reserve(self, needed: int, wanted: int) -> None:
        if needed <= self._reserved:
            return
        if needed > self._most:
            raise too_large_for_the_disk("The job's downloads", self._most)
        wanted = min(wanted, self._most)
        grant = await self._budget.take_if_free(self._owner, None, wanted - self._reserved)
        if grant is None:
            raise NoRoomNow(wanted)
        self._grants.enter_context(grant)
        self._reserved = wanted
