"""The main process's side of the calls to its engine, budgets and helper models."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog

from omnispool.errors import Outage
from omnispool.models.catalogue import HelperRole
from omnispool.runtime.budgets import Budget, Grant
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.engine.interface import Completion
from omnispool_worker.engine.request_scheduler import RunningJob, current_window
from omnispool_worker.helper_models.messages import Command, Weights
from omnispool_worker.helper_models.pool import ModelHelpers
from omnispool_worker.job_processes.channel import Channel


@dataclass(frozen=True)
class AssignedJob:
    """The main process's record of a job that runs in a job process."""

    running: RunningJob
    on_inputs_fetched: Callable[[], None]
    on_decoded: Callable[[], None] = lambda: None


class SharedServices:
    """The object whose methods one job process calls through its channel."""

    channel: Channel

    def __init__(
        self, host: EngineHost, budgets: dict[str, Budget], model_helpers: ModelHelpers
    ) -> None:
        self.jobs: dict[str, AssignedJob] = {}
        self._host, self._budgets, self._model_helpers = host, budgets, model_helpers
        self._grants: dict[int, Grant] = {}

    async def generate(self, job_name: str, window: str, ticket: int, prepared: Any) -> Completion:
        """Runs a request. If `prepared` is None, asks for it once the engine has room."""
        if job_name not in self.jobs:
            raise Outage("The job has ended.")
        current_window.set(window)
        structlog.contextvars.bind_contextvars(job_id=job_name.rpartition("-")[0])

        async def prepare() -> Any:
            return await self.channel.call("prepare", ticket) if prepared is None else prepared

        while_waiting = None if prepared is None else self._counted_as_waiting(ticket)
        job, on_delta = self.jobs[job_name].running, partial(self.channel.tell, "delta", ticket)
        return await self._host.generate(prepare, job, while_waiting, on_delta)

    @contextmanager
    def _counted_as_waiting(self, ticket: int) -> Iterator[None]:
        """Records the time in this block under `engine_wait` in the job's timings.

        This is for a request that was prepared in advance, whose time would otherwise count as
        `inference` while it still waits for the engine.
        """
        self.channel.tell("enter_stage", ticket, "engine_wait")
        yield
        self.channel.tell("enter_stage", ticket, "inference")

    async def take(
        self, ticket: int, name: str, wait: bool, owner: Hashable, job: Hashable, amount: int
    ) -> bool:
        """Takes from a budget until `release(ticket)`. Returns whether it was granted."""
        budget = self._budgets[name]
        grant = await (budget.take if wait else budget.take_if_free)(owner, job, amount)
        if grant:
            self._grants[ticket] = grant
        return grant is not None

    def release(self, ticket: int) -> None:
        if ticket in self._grants:
            self._grants.pop(ticket).release()

    def release_all(self) -> None:
        """Releases everything that the job process held, after it has died."""
        for ticket in list(self._grants):
            self.release(ticket)

    def inputs_fetched(self, job_name: str) -> None:
        self.jobs[job_name].on_inputs_fetched()

    def decoded(self, job_name: str) -> None:
        """Notes that a stretch is fully decoded, so the worker may start decoding another."""
        self.jobs[job_name].on_decoded()

    async def helper_weights(self, role: HelperRole) -> Weights:
        return await self._model_helpers.weights(role)

    async def call_model_helper(self, command: Command) -> Any:
        return await self._model_helpers.call(command)
