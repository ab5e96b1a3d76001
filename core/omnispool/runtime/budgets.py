"""Sharing something of which a process has only so much, so that no owner can take it all."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Protocol, Self


def leaves_room(held: int, free: int, amount: int = 1) -> bool:
    """Says whether someone who holds `held` may take `amount` more of what is held for long.

    The first may take three quarters, the next three quarters of the rest, and so on. So a newcomer
    finds a place at once, however long the others keep theirs.
    """
    return amount <= free and (held == 0 or held < 3 * (free - amount))


class Held(Protocol):
    """Represents something that is held until it is released, or until its block ends."""

    def release(self) -> None:
        """Gives it back. Repeating this does nothing."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *_error: object) -> None: ...


class Lender(Protocol):
    """This is a `Budget`, or a way to one in another process."""

    async def take(self, owner: Hashable, job: Hashable = None, amount: int = 1) -> Held:
        """Waits for its turn."""

    async def take_if_free(
        self, owner: Hashable, job: Hashable = None, amount: int = 1
    ) -> Held | None:
        """Returns None if it would have to wait."""


@dataclass(eq=False)
class Grant:
    """Represents an amount taken from a budget. As a context manager, it is released on leaving."""

    budget: "Budget"
    owner: Hashable
    job: Hashable
    amount: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)
    released: bool = False

    def release(self) -> None:
        """Gives it back, or stops waiting for it. Repeating this does nothing."""
        if not self.released:
            self.released = True
            self.budget.give_back(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.release()


class Budget:
    """Represents a semaphore for one event loop, at which the owner who holds least goes next.

    Equal owners take turns, and among one owner's jobs the one that holds least goes next.
    With `keep_room`, an owner also has to leave some free for others, as `leaves_room` says.
    """

    def __init__(self, capacity: int, *, keep_room: bool = False) -> None:
        self.capacity = capacity
        self.used = 0
        self._keep_room = keep_room
        self._held_by_owner: Counter[Hashable] = Counter()
        self._held_by_job: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, list[Grant]] = {}  # owners in the order of their turns

    async def take(self, owner: Hashable, job: Hashable = None, amount: int = 1) -> Grant:
        """Waits for its turn. An amount above the whole budget waits until it can have all."""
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
        """Is `take_now` for callers whose budget may be in another process."""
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
                return  # nobody overtakes, or a large amount could wait for ever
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
