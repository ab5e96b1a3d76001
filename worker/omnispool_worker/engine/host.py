"""Keeping an engine alive: noticing its death or a hang, and starting another."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any

import structlog

from omnispool.runtime.stalls import Stall
from omnispool_worker.engine.interface import Completion, Engine, EngineDied, OnDelta
from omnispool_worker.engine.occupancy import Occupancy
from omnispool_worker.engine.request_scheduler import RequestScheduler, RunningJob
from omnispool_worker.metrics import (
    ENGINE_RESTARTS,
)

log = structlog.get_logger()

_CHECK_SECONDS = 2.5


class EngineHost:
    """Runs one engine at a time for all of the worker's jobs."""

    engine: Engine

    def __init__(
        self,
        launch: Callable[[], Engine],
        stall_seconds: float,
        model: str,
        on_change: Callable[[], None],
    ) -> None:
        # True while the engine is alive and has passed its start-up test (the canary).
        self.ready = False
        self.restarts = 0
        self.standstill_seconds = 0.0
        self.restarting_allowed = True
        self._launch, self._on_change = launch, on_change
        self._deaths = ENGINE_RESTARTS.labels(model)
        self.occupancy = Occupancy(model)
        self._stall_seconds = stall_seconds
        self._request_numbers = itertools.count()

    async def run(self, canary: Callable[[], Awaitable[None]]) -> None:
        """Starts an engine, and another whenever it dies. Raises if a start or a canary fails."""
        while self.restarting_allowed:
            self.engine = await asyncio.to_thread(self._launch)
            batch_size = self.occupancy.batch_size = self.engine.model.batch_size
            # Admit a little over a batch, so that the next requests are ready when places free up.
            self._requests = RequestScheduler(batch_size + max(2, batch_size // 8))
            self._died: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            watchdog = asyncio.create_task(self._watch())
            try:
                await canary()
                self.ready = True
                self._on_change()
                await self._died
            finally:
                self.ready = False
                watchdog.cancel()
                await asyncio.to_thread(self.engine.shutdown)
            self.restarts += 1

    async def generate(
        self,
        prepare: Callable[[], Awaitable[Any]],
        job: RunningJob,
        while_waiting: AbstractContextManager[None] | None = None,
        on_delta: OnDelta | None = None,
    ) -> Completion:
        """Waits for the job's turn in the engine, then calls `prepare` and runs the request.

        Raises EngineDied if the engine dies first.
        """
        # Use local variables, since an engine restart replaces both attributes while this waits.
        engine, died = self.engine, self._died
        async with self._requests.enter(job, while_waiting):
            if died.done() or engine.dead:
                raise EngineDied
            request_id = f"{job.name}-{next(self._request_numbers)}"
            generating = asyncio.ensure_future(
                self._generate(engine, prepare, request_id, on_delta)
            )
            try:
                either: list[asyncio.Future[Any]] = [generating, died]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if not generating.done():
                    raise EngineDied
                return generating.result()
            except EngineDied:
                if not died.done():
                    self._declare_dead("the engine died")
                raise
            finally:
                generating.cancel()

    async def _generate(
        self,
        engine: Engine,
        prepare: Callable[[], Awaitable[Any]],
        request_id: str,
        on_delta: OnDelta | None,
    ) -> Completion:
        prepared = await prepare()
        self.occupancy.change(+1)
        try:
            return await engine.generate(prepared, request_id, on_delta)
        finally:
            self.occupancy.change(-1)

    def _declare_dead(self, reason: str) -> None:
        self.ready = False
        self._requests.suspect_those_inside()
        log.error(reason, requests=len(self._requests.inside))
        self._deaths.inc()
        self._on_change()
        self._died.set_result(None)

    async def _watch(self) -> None:
        iterations, interval = -1, min(_CHECK_SECONDS, self._stall_seconds / 4)
        stall = Stall(self._stall_seconds)
        while not self._died.done():
            stuck = self.occupancy.requests and iterations == self.engine.stats().iterations
            iterations = self.engine.stats().iterations
            self.standstill_seconds = self.standstill_seconds + interval if stuck else 0
            if self.engine.dead:
                self._declare_dead("the engine died")
            elif not stuck:
                stall = Stall(self._stall_seconds)
            elif stall.is_hung_after(interval, self.engine.processes):
                self._declare_dead("the engine hangs")
            await asyncio.sleep(interval)
