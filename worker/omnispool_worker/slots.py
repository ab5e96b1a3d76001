"""Which job a worker starts next, and whether it has room for one."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from omnispool.runtime.budgets import leaves_room
from omnispool.schemas.requests import Priority
from omnispool.store.jobs.leases import Claim, Lease
from omnispool.store.jobs.turns import WaitingLine

# Low-priority work may hold this share of a worker's slots; the rest wait for other jobs.
LOW_PRIORITY_FRACTION = 0.75
_MAX_DEFAULT_DOWNLOADS = 64
_LOOK_AGAIN_SECONDS = 0.25


class NoJobCanStart(Exception):
    """Jobs are waiting, but each needs a download, or room for a step."""


@dataclass
class _HeldJob:
    owner: str
    priority: Priority
    holds_download: bool  # and otherwise a slot
    is_decoding_step: bool = False

    @classmethod
    def of(cls, line: WaitingLine) -> "_HeldJob":
        return cls(line.owner, line.lane.priority, line.has_urls, line.is_of_steps)


class JobSlots:
    """A job holds a download while it fetches its URLs, and a slot for all else.

    So a slow server keeps no other job from the engine. If no slot is free when a download ends,
    the job goes on all the same, and keeps the download's place to its own end.

    A few steps fill the engine, so an owner's next is taken only when one has been decoded. The
    rest stay queued, for whichever worker has room first.
    """

    def __init__(self, count: int, downloads: int | None, decoding_steps: int = 1) -> None:
        self.count, self._decoding_steps = count, decoding_steps
        self.downloads = downloads or min(2 * count, _MAX_DEFAULT_DOWNLOADS)
        self._jobs: dict[Lease, _HeldJob] = {}
        self._last_owner: dict[Priority, str] = {}
        self._resting_until: dict[Priority, float] = {}
        # One entry for each thread in `claim_next`, and the jobs that are claimed for them.
        self._callers: dict[Priority, list[None]] = {name: [] for name in get_args(Priority)}
        self._claimed: dict[Priority, deque[Claim]] = {name: deque() for name in self._callers}
        # One batch at a time, so that each choice sees the ones before it.
        self._claiming = threading.Lock()

    @property
    def in_use(self) -> int:
        """Gives how many jobs hold a slot."""
        return sum(not job.holds_download for job in self._held())

    def open_priorities(self, messages_taken: Counter[Priority]) -> list[Priority]:
        """Returns the priorities of which another message may be taken, beside these."""
        downloads = Counter(job.priority for job in self._held() if job.holds_download)
        free = self._priorities_with_a_slot(messages_taken - downloads)
        return [name for name in free if self._resting_until.get(name, 0) <= time.monotonic()]

    def claim_next(
        self,
        priority: Priority,
        find_lines: Callable[[], list[WaitingLine]],
        claim_first_of: Callable[[WaitingLine, int], list[Claim]],
    ) -> Claim | None:
        """Claims the oldest job of the owner who holds the fewest here. Equal owners take turns.

        A thread also claims for those that wait behind it, so a busy worker claims in batches.
        """
        callers, claimed = self._callers[priority], self._claimed[priority]
        callers.append(None)
        with self._claiming:
            try:
                if not claimed:
                    self._claim_several(priority, len(callers), find_lines(), claim_first_of)
                return claimed.popleft() if claimed else None
            finally:
                callers.pop()

    def _claim_several(
        self,
        priority: Priority,
        count: int,
        lines: list[WaitingLine],
        claim_first_of: Callable[[WaitingLine, int], list[Claim]],
    ) -> None:
        claimed = self._claimed[priority]
        while shares := self._share_out(priority, count - len(claimed), lines):
            for line, share in shares:
                claims = claim_first_of(line, share)
                for claim in claims:
                    self._last_owner[priority] = line.owner
                    self._jobs[claim.lease] = _HeldJob.of(line)
                claimed += claims
                if len(claims) < share:
                    lines.remove(line)
        if lines and not claimed:
            self._resting_until[priority] = time.monotonic() + _LOOK_AGAIN_SECONDS
            raise NoJobCanStart

    def _share_out(
        self, priority: Priority, count: int, lines: list[WaitingLine]
    ) -> list[tuple[WaitingLine, int]]:
        """Returns how many jobs each line would start if they were chosen one by one."""
        held, last = self._held(), self._last_owner.get(priority, "")
        jobs = Counter(job.owner for job in held if job.priority == priority)
        shares: Counter[int] = Counter()
        for _ in range(count):
            turns = [
                # Work that has begun goes first.
                (
                    jobs[line.owner],
                    line.owner <= last,
                    line.owner,
                    not line.is_of_steps,
                    line.oldest,
                    index,
                )
                for index, line in enumerate(lines)
                if self._can_start(line, held)
            ]
            if not turns:
                break
            index = min(turns)[-1]
            last = lines[index].owner
            shares[index] += 1
            jobs[last] += 1
            held.append(_HeldJob.of(lines[index]))
        return [(lines[index], share) for index, share in shares.items()]

    def end_download(self, lease: Lease) -> None:
        """Moves a job whose inputs have arrived to a slot, if one is free."""
        job = self._jobs.get(lease)
        if job and job.holds_download:
            in_slots = Counter(other.priority for other in self._held() if not other.holds_download)
            if job.priority in self._priorities_with_a_slot(in_slots):
                job.holds_download = False
                self._resting_until.clear()

    def end_decoding(self, lease: Lease) -> None:
        """Makes room for another step, now that this one has started all of its windows."""
        job = self._jobs.get(lease)
        if job and job.is_decoding_step:
            job.is_decoding_step = False
            self._resting_until.clear()

    def release(self, lease: Lease) -> None:
        """Frees the job's slot or download."""
        job = self._jobs.pop(lease)
        if job.holds_download or job.is_decoding_step:
            self._resting_until.clear()

    def _priorities_with_a_slot(self, in_slots: Counter[Priority]) -> list[Priority]:
        if in_slots.total() >= self.count:
            return []
        if in_slots["low"] >= max(1, int(self.count * LOW_PRIORITY_FRACTION)):
            return ["high", "normal"]
        return ["high", "normal", "low"]

    def _can_start(self, line: WaitingLine, held: list[_HeldJob]) -> bool:
        if line.is_of_steps:
            return held.count(_HeldJob.of(line)) < self._decoding_steps
        if not line.has_urls:
            return True
        downloads = [job for job in held if job.holds_download]
        free = self.downloads - len(downloads)
        own = [job.priority for job in downloads if job.owner == line.owner]
        if own and free <= 1:
            return False  # each priority has a share of its own, but the last is for another owner
        return leaves_room(own.count(line.lane.priority), free)

    def _held(self) -> list[_HeldJob]:
        return list(self._jobs.values())  # a copy, since other threads change it
