"""A job process's proxies for the engine, budgets and helper models of the main process."""

import itertools
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any, Self

from omnispool.errors import Outage
from omnispool.models.catalogue import HelperRole
from omnispool.runtime.tracing import headers_of
from omnispool_worker.engine.interface import Completion, EngineRequest, OnDelta, Preparer
from omnispool_worker.engine.request_scheduler import RunningJob, current_window
from omnispool_worker.helper_models.messages import Command, Weights
from omnispool_worker.job_processes.channel import Channel
from omnispool_worker.metrics import stage

_tickets = itertools.count()


class EngineProxy:
    """Sends requests to the engine through the main process.

    Preparing a request takes much memory, so it is normally put off until the engine has room and
    the main process calls `prepare`. Up to `share_of_batch` requests at a time are prepared before
    they are sent instead, which saves that round trip.
    """

    def __init__(self, channel: Channel, preparer: Preparer, share_of_batch: int) -> None:
        self._channel, self._preparer, self._share_of_batch = channel, preparer, share_of_batch
        self._waiting: dict[int, tuple[EngineRequest, Callable[[str], None]]] = {}
        # Prepared requests are kept until they finish, since the engine may read their media from
        # this process's memory.
        self._prepared: dict[int, Any] = {}
        self._listeners: dict[int, OnDelta] = {}

    async def generate(
        self, request: EngineRequest, job: RunningJob, on_delta: OnDelta | None = None
    ) -> Completion:
        """Runs one request. Cancelling the call aborts it in the engine."""
        ticket, of_the_job = next(_tickets), copy_context()
        with ExitStack() as stages:

            def enter_stage(name: str) -> None:
                stages.close()
                stages.enter_context(of_the_job.run(stage, name))

            enter_stage("engine_wait")
            # vLLM's trace span gets the job attempt's span as its parent, and not the current
            # stage's span, which would be lost if the worker were killed.
            request = replace(request, trace=headers_of(), streams=on_delta is not None)
            self._waiting[ticket] = request, enter_stage
            if on_delta:
                self._listeners[ticket] = on_delta
            try:
                has_room = len(self._waiting) <= self._share_of_batch
                prepared = await self.prepare(ticket) if has_room else None
                completion: Completion = await self._channel.call(
                    "generate", job.name, current_window.get(), ticket, prepared
                )
            finally:
                del self._waiting[ticket]
                self._prepared.pop(ticket, None)
                self._listeners.pop(ticket, None)
        return completion

    def pass_on_delta(self, ticket: int, delta: Completion) -> None:
        if ticket in self._listeners:
            self._listeners[ticket](delta)

    async def prepare(self, ticket: int) -> Any:
        if ticket not in self._waiting:
            # The request was cancelled here, and the main process has yet to get that message.
            raise Outage("The request was cancelled.")
        request, enter_stage = self._waiting[ticket]
        enter_stage("inference")
        prepared = await self._preparer.prepare(request)
        if ticket in self._waiting:
            self._prepared[ticket] = prepared
        return prepared

    def enter_stage(self, ticket: int, name: str) -> None:
        """Counts a request's time toward the named stage, unless it has been cancelled."""
        if ticket in self._waiting:
            _, enter_stage = self._waiting[ticket]
            enter_stage(name)


@dataclass
class _GrantProxy:
    channel: Channel
    ticket: int
    released: bool = False

    def release(self) -> None:
        if not self.released:
            self.released = True
            self.channel.tell("release", self.ticket)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.release()


@dataclass(frozen=True)
class BudgetProxy:
    channel: Channel
    name: str

    async def take(self, owner: Hashable, job: Hashable = None, amount: int = 1) -> _GrantProxy:
        grant = await self._ask(True, owner, job, amount)
        assert grant
        return grant

    async def take_if_free(
        self, owner: Hashable, job: Hashable = None, amount: int = 1
    ) -> _GrantProxy | None:
        return await self._ask(False, owner, job, amount)

    async def _ask(self, wait: bool, *request: Any) -> _GrantProxy | None:
        grant = _GrantProxy(self.channel, next(_tickets))
        try:
            is_granted = await self.channel.call("take", grant.ticket, self.name, wait, *request)
        except BaseException:
            grant.release()  # the main process may have granted it just before the cancellation
            raise
        return grant if is_granted else None


class ModelHelpersProxy:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._weights: dict[HelperRole, Weights] = {}

    async def weights(self, role: HelperRole) -> Weights:
        if role not in self._weights:
            self._weights[role] = await self._channel.call("helper_weights", role)
        return self._weights[role]

    async def call(self, command: Command) -> Any:
        return await self._channel.call("call_model_helper", command)
