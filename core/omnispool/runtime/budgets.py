"""A fair semaphore, which shares a limited resource so that no owner can take it all."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Protocol, Self


def leaves_room(held: int, free: int, amount: int = 1) -> bool:
    """Says whether an owner who holds `held` may take `amount` more of the `free` remainder.

    The first owner may take about three quarters of a budget, the second three quarters of what is
    left, and so on. So a new owner finds room at once, however long the others keep their shares.
    """
    return amount <= free and (held == 0 or held < 3 * (free - amount))


class Held(Protocol):
    """A share of a budget, which is held until it is released or its `with` block ends."""

    def release(self) -> None:
        """Returns the share to its budget. Repeating this does nothing."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *_error: object) -> None: ...


class Lender(Protocol):
    """A `Budget`, or a proxy for one that lives in another process."""

    async def take(self, owner: Hashable, job: Hashable = None, amount: int = 1) -> Held:
        """Waits for the owner's turn, and takes the amount."""

    async def take_if_free(
        self, owner: Hashable, job: Hashable = None, amount: int = 1
    ) -> Held | None:
        """Takes the amount, or returns None if that would mean waiting."""


@dataclass(eq=False)
class Grant:
    """An amount that was requested from a budget. As a context manager, it is released on exit."""

    budget: "Budget"
    owner: Hashable
    job: Hashable
    amount: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    released: bool = False

    def release(self) -> None:
        """Returns the amount, or withdraws a request that is waiting. It may be repeated."""
        if not self.released:
            self.released = True
            self.budget.give_back(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.release()


class Budget:
    """A fair semaphore for one event loop: the waiting owner who holds the least is served next.

    Owners who hold equal amounts take turns. Among one owner's jobs, the job that holds the least
    is served next. With `keep_room`, an owner must leave some capacity free: see `leaves_room`.
    """

    def __init__(self, capacity: int, *, keep_room: bool = False) -> None:
        self.capacity = capacity
        self.used = 0
        self._keep_room = keep_room
        self._held_by_owner: Counter[Hashable] = Counter()
        self._held_by_job: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, list[Grant]] = {}  # owners in the order of their turns

    async def take(self, owner: Hashable, job: Hashable = None, amount: int = 1) -> Grant:
        """Waits for the owner's turn. An amount above the capacity counts as the whole budget."""
        grant = self._request(owner, job, amount)
        try:
            await grant.granted.wait()
        except asyncio.CancelledError:
            grant.release()
            raise
        return grant

    async def take_if_free(
        self, owner: Hashable, job: Hashable = None, amount: int = 1
    ) -> Grant | None:
        """Calls `take_now`. It is async because a proxy has to ask another process."""
        return self.take_now(owner, job, amount)

    def take_now(self, owner: Hashable, job: Hashable = None, amount: int = 1) -> Grant | None:
        """Takes the amount, or returns None if it would have to wait."""
        grant = self._request(owner, job, amount)
        if grant.granted.is_set():
            return grant
        grant.release()
        return None

    def give_back(self, grant: Grant) -> None:
        """Frees what a grant holds. Only `Grant.release` calls this."""
        if grant.granted.is_set():
            self._count(grant, -grant.amount)
        else:
            self._waiting[grant.owner].remove(grant)
            if not self._waiting[grant.owner]:
                del self._waiting[grant.owner]
        self._serve()

    def _request(self, owner: Hashable, job: Hashable, amount: int) -> Grant:
        grant = Grant(self, owner, job, min(amount, self.capacity))
        self._waiting.setdefault(owner, []).append(grant)
        self._serve()
        return grant

    def _serve(self) -> None:
        while self._waiting:
            owner = min(self._waiting, key=lambda owner: self._held_by_owner[owner])
            grant = min(self._waiting[owner], key=lambda grant: self._held_by_job[grant.job])
            held = self._held_by_owner[owner] if self._keep_room else 0
            if not leaves_room(held, self.capacity - self.used, grant.amount):
                return  # smaller requests may not overtake, or a large one could wait for ever
            others = [other for other in self._waiting.pop(owner) if other is not grant]
            if others:
                self._waiting[owner] = others
            self._count(grant, grant.amount)
            grant.granted.set()

    def _count(self, grant: Grant, change: int) -> None:
        self.used += change
        for held, holder in ((self._held_by_owner, grant.owner), (self._held_by_job, grant.job)):
            held[holder] += change
            if not held[holder]:
                del held[holder]
