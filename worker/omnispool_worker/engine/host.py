"""Keeping an engine alive: noticing its death or a hang, and starting another."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Any

import structlog

from omnispool_worker.engine.interface import Completion, Engine, EngineDied, EngineRequest
from omnispool_worker.engine.request_scheduler import RequestScheduler, RunningJob
from omnispool_worker.metrics import stage

log = structlog.get_logger()

_CHECK_SECONDS = 0.25


class EngineHost:
    """Runs one engine at a time for all of the worker's jobs."""

    engine: Engine

    def __init__(
        self, launch: Callable[[], Engine], stall_seconds: float, on_death: Callable[[], None]
    ) -> None:
        self.ready = False  # alive, and past its canary
        self.restarts = 0
        self.restarting_allowed = True
        self._launch, self._on_death = launch, on_death
        self._stall_seconds = stall_seconds
        self._request_numbers = itertools.count()

    async def run(self, canary: Callable[[], Awaitable[None]]) -> None:
        """Raises if an engine cannot be started or fails its canary."""
        while self.restarting_allowed:
            self.engine = await asyncio.to_thread(self._launch)
            # A little over a batch, so that the next request is ready when a place frees.
            self._requests = RequestScheduler(self.engine.model.batch_size + 2)
            self._died: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            watchdog = asyncio.create_task(self._watch())
            try:
                await canary()
                self.ready = True
                await self._died
            finally:
                self.ready = False
                watchdog.cancel()
                await asyncio.to_thread(self.engine.shutdown)
            self.restarts += 1

    async def generate(self, request: EngineRequest, job: RunningJob) -> Completion:
        """Runs one request when it is the job's turn.

        Raises EngineDied if the engine dies first.
        """
        # Read once: after a restart these belong to the next engine.
        engine, died = self.engine, self._died
        async with self._requests.enter(job):
            if died.done() or engine.dead:
                raise EngineDied
            request_id = f"{job.name}-{next(self._request_numbers)}"
            generating = asyncio.ensure_future(engine.generate(request, request_id))
            try:
                either: list[asyncio.Future[Any]] = [generating, died]
                with stage("inference"):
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

    def _declare_dead(self, reason: str) -> None:
        self.ready = False
        self._requests.suspect_those_inside()
        log.error(reason, requests=len(self._requests.inside))
        self._on_death()
        self._died.set_result(None)

    async def _watch(self) -> None:
        # Checks are counted, not seconds, so that a pause of this process is not taken for a hang.
        steps, idle_checks = -1, 0
        while not self._died.done():
            stuck = self._requests.inside and steps == self.engine.stats().steps
            steps, idle_checks = self.engine.stats().steps, idle_checks + 1 if stuck else 0
            if self.engine.dead:
                self._declare_dead("the engine died")
            elif idle_checks * _CHECK_SECONDS > self._stall_seconds:
                self._declare_dead("the engine hangs")
            await asyncio.sleep(_CHECK_SECONDS)
