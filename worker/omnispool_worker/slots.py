"""Which job a worker starts next, and whether it has room for one."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from omnispool.budgets import leaves_room
from omnispool.schemas.requests import Priority
from omnispool.store.transitions import Claim, Lease
from omnispool.store.turns import WaitingLine

# Low-priority work may hold this share of a worker's slots; the rest wait for other jobs.
BULK_SHARE = 0.75
_MAX_DEFAULT_DOWNLOADS = 64
_LOOK_AGAIN_SECONDS = 0.25


class NoRoomToDownload(Exception):
    """Jobs are waiting, but only such as would take more downloads than this worker allows."""


@dataclass
class _HeldJob:
    owner: str
    priority: Priority
    downloading: bool


class Slots:
    """A job holds a download while it fetches its URLs, and a slot for all else.

    So a slow server keeps no other job from the engine. A job whose download has ended goes on at
    once, and no other starts until the slots in use are below their number again.
    """

    def __init__(self, count: int, downloads: int | None) -> None:
        self.count = count
        self.downloads = downloads or min(2 * count, _MAX_DEFAULT_DOWNLOADS)
        self._jobs: dict[Lease, _HeldJob] = {}
        self._last_owner: dict[Priority, str] = {}
        self._resting_until: dict[Priority, float] = {}
        # One claim at a time, so that each choice sees the ones before it.
        self._claiming = threading.Lock()

    @property
    def in_use(self) -> int:
        return sum(not job.downloading for job in self._held())

    def open_priorities(self, messages_taken: Counter[Priority]) -> list[Priority]:
        """Those of which another message may be taken, given the messages being worked on."""
        working = messages_taken - Counter(job.priority for job in self._held() if job.downloading)
        if working.total() >= self.count:
            return []
        priorities: list[Priority] = ["high", "normal"]
        if working["low"] < max(1, int(self.count * BULK_SHARE)):
            priorities.append("low")
        now = time.monotonic()
        return [name for name in priorities if self._resting_until.get(name, 0) <= now]

    def claim_next(
        self,
        priority: Priority,
        find_lines: Callable[[], list[WaitingLine]],
        claim_first_of: Callable[[WaitingLine], Claim | None],
    ) -> Claim | None:
        """The oldest job of the owner who holds the fewest here. Equal owners take turns."""
        with self._claiming:
            lines, held = find_lines(), self._held()
            jobs = Counter(job.owner for job in held if job.priority == priority)
            last = self._last_owner.get(priority, "")
            lines.sort(key=lambda x: (jobs[x.owner], x.owner <= last, x.owner, x.oldest))
            possible = [line for line in lines if self._has_room_for(line, held)]
            for line in possible:
                claim = claim_first_of(line)
                if claim:
                    self._last_owner[priority] = line.owner
                    self._jobs[claim.lease] = _HeldJob(line.owner, priority, line.has_urls)
                    return claim
            if len(possible) < len(lines):
                self._resting_until[priority] = time.monotonic() + _LOOK_AGAIN_SECONDS
                raise NoRoomToDownload
            return None

    def end_download(self, lease: Lease) -> None:
        """The job's inputs are here, and it holds a slot from now on."""
        job = self._jobs.get(lease)
        if job and job.downloading:
            job.downloading = False
            self._resting_until.clear()

    def release(self, lease: Lease) -> None:
        self.end_download(lease)
        del self._jobs[lease]

    def _has_room_for(self, line: WaitingLine, held: list[_HeldJob]) -> bool:
        if not line.has_urls:
            return True
        downloads = [(job.owner, job.priority) for job in held if job.downloading]
        own = downloads.count((line.owner, line.lane.priority))
        return leaves_room(own, self.downloads - len(downloads))

    def _held(self) -> list[_HeldJob]:
        return list(self._jobs.values())  # a copy, since other threads change it
