"""Whose request enters the engine next."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from omnispool.schemas.requests import Priority
from omnispool_worker.metrics import stage

# A head start rather than a strict order, so that a running job is never starved.
_HEAD_START_SECONDS: dict[Priority, float] = {"high": 60, "normal": 30, "low": 0}


@dataclass(eq=False)
class Share:
    """One job's claim on the engine."""

    name: str
    priority: Priority = "normal"
    alone: bool = False  # its requests never meet another job's
    in_engine: int = 0
    saw_engine_die: bool = False


@dataclass(eq=False)
class _Waiter:
    share: Share
    since: float = field(default_factory=time.monotonic)
    admitted: asyncio.Event = field(default_factory=asyncio.Event)

    def rank(self) -> tuple[int, float]:
        return self.share.in_engine, self.since - _HEAD_START_SECONDS[self.share.priority]


class Gate:
    """Keeps vLLM's own first-come queue short, and lets in the job that has the least inside."""

    def __init__(self, capacity: int) -> None:
        self.inside: list[Share] = []  # once for each request
        self._capacity = capacity
        self._waiters: list[_Waiter] = []

    @asynccontextmanager
    async def enter(self, share: Share) -> AsyncIterator[None]:
        waiter = _Waiter(share)
        self._waiters.append(waiter)
        try:
            self._admit()
            with stage("engine_wait"):
                await waiter.admitted.wait()
            yield
        finally:
            if waiter.admitted.is_set():
                self.inside.remove(share)
                share.in_engine -= 1
            else:
                self._waiters.remove(waiter)
            self._admit()

    def _admit(self) -> None:
        while self._waiters and len(self.inside) < self._capacity:
            waiter = min(self._waiters, key=_Waiter.rank)
            share = waiter.share
            if any(other is not share and (other.alone or share.alone) for other in self.inside):
                return  # nobody overtakes, so the engine empties for it
            self._waiters.remove(waiter)
            self.inside.append(share)
            share.in_engine += 1
            waiter.admitted.set()
