"""Deciding which job's request enters the engine next."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field

from omnispool.schemas.requests import Priority

# A waiting request is ranked as if it had arrived this many seconds earlier. Unlike a strict order
# of priorities, this cannot starve a low-priority job.
_HEAD_START_SECONDS: dict[Priority, float] = {"high": 60, "normal": 30, "low": 0}

# Names the window that the current task's requests belong to. The name is the same in every
# attempt, so that engine deaths can be counted for each window.
current_window: ContextVar[str] = ContextVar("current_window", default="whole")


@dataclass(eq=False)
class RunningJob:
    """A running job's identity and counts, used to share the engine and memory fairly."""

    name: str
    priority: Priority = "normal"
    owner: str = ""
    # Counts, for each audio window, the engine deaths that happened while it was being processed.
    engine_deaths: Counter[str] = field(default_factory=Counter)
    in_engine: int = 0

    @property
    def tenant(self) -> tuple[str, Priority]:
        """Gives the key by which jobs share the engine and the budgets fairly.

        It includes the priority, so that an owner's bulk work does not use up the share of the same
        owner's urgent work.
        """
        return self.owner, self.priority


@dataclass(eq=False)
class _Request:
    job: RunningJob
    window: str
    suspected: bool
    since: float = field(default_factory=time.monotonic)
    admitted: asyncio.Event = field(default_factory=asyncio.Event)


class RequestScheduler:
    """Admits requests to the engine fairly, and keeps vLLM's own first-come queue short.

    The tenant with the fewest requests in the engine goes next, and among its jobs the one with the
    fewest.

    A window that was in the engine when it died is a suspect. Suspects run with no other job's
    requests, so that a second death shows which job is the cause. These isolated runs alternate
    with a full batch of other work.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._inside: list[_Request] = []
        self._inside_by_tenant: Counter[tuple[str, Priority]] = Counter()
        self._waiting: list[_Request] = []
        self._suspects_waiting: list[_Request] = []
        self._admissions_before_isolation = 0

    @property
    def inside(self) -> list[RunningJob]:
        """Lists the job of each request that is in the engine."""
        return [request.job for request in self._inside]

    @asynccontextmanager
    async def enter(
        self, job: RunningJob, while_waiting: AbstractContextManager[None] | None = None
    ) -> AsyncIterator[None]:
        """Waits for the job's turn, and holds a place in the engine until the block ends."""
        window = current_window.get()
        request = _Request(job, window, suspected=window in job.engine_deaths)
        line = self._suspects_waiting if request.suspected else self._waiting
        line.append(request)
        try:
            self._admit_waiting()
            if not request.admitted.is_set():
                with while_waiting or nullcontext():
                    await request.admitted.wait()
            yield
        finally:
            if request.admitted.is_set():
                self._inside.remove(request)
                self._inside_by_tenant -= Counter([job.tenant])
                job.in_engine -= 1
            else:
                line.remove(request)
            self._admit_waiting()

    def suspect_those_inside(self) -> None:
        """Counts an engine's death against each window that was in it."""
        for job, window in {(request.job, request.window) for request in self._inside}:
            job.engine_deaths[window] += 1

    def _admit_waiting(self) -> None:
        if self._inside and self._inside[0].suspected:
            if not self._eligible():
                self._isolate(self._inside[0].job)
            return
        while len(self._inside) < self._capacity:
            eligible = self._eligible()
            if not eligible:
                break
            if self._suspects_waiting and self._admissions_before_isolation <= 0:
                break  # let the engine empty, so windows suspected of killing it can run alone
            self._admissions_before_isolation -= 1
            self._admit_request(min(eligible, key=self._rank), self._waiting)
        if self._suspects_waiting and not self._inside:
            self._admissions_before_isolation = self._capacity
            self._isolate(self._suspects_waiting[0].job)

    def _eligible(self) -> list[_Request]:
        """Returns the waiting requests that may run in a shared batch.

        A job with a waiting suspect is left out, since its other windows may kill the engine too.
        """
        under_suspicion = {request.job for request in self._suspects_waiting}
        return [request for request in self._waiting if request.job not in under_suspicion]

    def _isolate(self, job: RunningJob) -> None:
        # Run all of the job's suspect windows together: it is enough to learn which job kills the
        # engine, and not which window.
        own = [request for request in self._suspects_waiting if request.job is job]
        for request in own[: self._capacity - len(self._inside)]:
            self._admit_request(request, self._suspects_waiting)

    def _rank(self, request: _Request) -> tuple[int, int, float]:
        job = request.job
        arrival = request.since - _HEAD_START_SECONDS[job.priority]
        return self._inside_by_tenant[job.tenant], job.in_engine, arrival

    def _admit_request(self, request: _Request, line: list[_Request]) -> None:
        line.remove(request)
        self._inside.append(request)
        self._inside_by_tenant[request.job.tenant] += 1
        request.job.in_engine += 1
        request.admitted.set()
