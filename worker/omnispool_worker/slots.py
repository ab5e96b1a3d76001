"""Which steps a worker starts next, and whether it has room for them."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import get_args

from omnispool.runtime.budgets import leaves_room
from omnispool.schemas.requests import Priority
from omnispool.store.jobs.leases import Claim, Lease
from omnispool.store.jobs.turns import WaitingLine

# Low-priority work may hold this share of a worker's slots. The rest are kept for other jobs.
LOW_PRIORITY_FRACTION = 0.75
_MAX_DEFAULT_DOWNLOADS = 64
# At most this many claims are planned at a time. The number of queued steps is unknown, so a plan
# for every free slot would mostly count on steps that do not exist.
_STEPS_A_ROUND = 16
_HIGHEST_FIRST: tuple[Priority, ...] = get_args(Priority)


@dataclass
class _HeldStep:
    owner: str
    priority: Priority
    # This says which limit the step counts against: downloads if true, and slots if false.
    holds_download: bool
    is_decoding_stretch: bool

    @classmethod
    def of(cls, line: WaitingLine) -> "_HeldStep":
        return cls(line.owner, line.priority, line.needs_download, line.kind == "stretch")


class JobSlots:
    """Limits the steps that a worker holds, with two kinds of place: downloads and slots.

    A step holds a download while it fetches its URLs, and a slot otherwise, so that a slow server
    keeps no other job from the engine. If no slot is free when the fetch ends, the step runs
    anyway, and keeps its download until it finishes.

    A few stretches fill the engine, so an owner may decode only `decoding_stretches` at once. The
    other stretches stay queued, for whichever worker has room first.

    Only one thread may claim. Any thread may give room back.
    """

    def __init__(self, count: int, downloads: int | None, decoding_stretches: int = 1) -> None:
        self.count, self._decoding_stretches = count, decoding_stretches
        self.downloads = downloads or min(2 * count, _MAX_DEFAULT_DOWNLOADS)
        self._steps: dict[Lease, _HeldStep] = {}
        self._last_owner: dict[Priority, str] = {}

    @property
    def in_use(self) -> int:
        """Gives how many steps hold a slot."""
        return sum(not step.holds_download for step in self._held())

    @property
    def has_free_slot(self) -> bool:
        return self.in_use < self.count

    @property
    def steps_held(self) -> int:
        """Gives how many steps hold a slot or a download."""
        return len(self._steps)

    def fill(
        self, lines: list[WaitingLine], claim_first_of: Callable[[WaitingLine, int], list[Claim]]
    ) -> Iterator[Claim]:
        """Claims steps from these lines until it has used the room that there was at the start.

        Room that is freed meanwhile is left for the next call, which may see more urgent work.
        """
        lines, held = list(lines), self._held()
        while shares := self._share_out(lines, list(held)):
            for line, share in shares.items():
                claims = claim_first_of(line, share)
                if len(claims) < share:
                    lines.remove(line)
                for claim in claims:
                    self._last_owner[line.priority] = line.owner
                    self._steps[claim.lease] = _HeldStep.of(line)
                    held.append(_HeldStep.of(line))
                    yield claim

    def _share_out(self, lines: list[WaitingLine], held: list[_HeldStep]) -> Counter[WaitingLine]:
        """Returns how many steps to claim from each line, at the highest priority that can start.

        Each place goes to the owner with the fewest steps of that priority in this worker, and ties
        take turns. Among an owner's lines, jobs that have begun go first, and then the oldest.
        """
        shares: Counter[WaitingLine] = Counter()
        for priority in _HIGHEST_FIRST:
            its_lines = [line for line in lines if line.priority == priority]
            counts = Counter(step.owner for step in held if step.priority == priority)
            last = self._last_owner.get(priority, "")
            while its_lines and shares.total() < _STEPS_A_ROUND and self._has_slot(priority, held):
                turns = [
                    (counts[x.owner], x.owner <= last, x.owner, x.kind == "whole", x.oldest, index)
                    for index, x in enumerate(its_lines)
                    if self._can_start(x, held)
                ]
                if not turns:
                    break
                line = its_lines[min(turns)[-1]]
                last = line.owner
                shares[line] += 1
                counts[last] += 1
                held.append(_HeldStep.of(line))
            if shares:
                break
        return shares

    def end_download(self, lease: Lease) -> None:
        """Moves a step whose inputs have arrived to a slot, if one is free."""
        step = self._steps.get(lease)
        if step and step.holds_download and self._has_slot(step.priority, self._held()):
            step.holds_download = False

    def end_decoding(self, lease: Lease) -> None:
        """Makes room for another stretch, now that this one has started all of its windows."""
        if step := self._steps.get(lease):
            step.is_decoding_stretch = False

    def release(self, lease: Lease) -> None:
        del self._steps[lease]

    def _has_slot(self, priority: Priority, held: list[_HeldStep]) -> bool:
        in_slots = [step.priority for step in held if not step.holds_download]
        most_low = max(1, int(self.count * LOW_PRIORITY_FRACTION))
        return len(in_slots) < self.count and (
            priority != "low" or in_slots.count("low") < most_low
        )

    def _can_start(self, line: WaitingLine, held: list[_HeldStep]) -> bool:
        if line.kind == "stretch":
            return held.count(_HeldStep.of(line)) < self._decoding_stretches
        if not line.needs_download:
            return True
        downloads = [step for step in held if step.holds_download]
        free = self.downloads - len(downloads)
        own = [step.priority for step in downloads if step.owner == line.owner]
        if own and free <= 1:
            return False  # keep the last free download for an owner who holds none
        return leaves_room(own.count(line.priority), free)

    def _held(self) -> list[_HeldStep]:
        return list(self._steps.values())  # a copy, since other threads change it
