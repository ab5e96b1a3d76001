"""A job process's view of the engine, the budgets and the helper models, which it shares."""

import itertools
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any, Self

from omnispool.errors import Outage
from omnispool.models.catalogue import HelperRole
from omnispool.runtime.tracing import headers_of
from omnispool_worker.engine.interface import Completion, EngineRequest, Preparer
from omnispool_worker.engine.request_scheduler import RunningJob, current_window
from omnispool_worker.helper_models.messages import Command, Weights
from omnispool_worker.job_processes.channel import Channel
from omnispool_worker.metrics import stage

_tickets = itertools.count()


class EngineProxy:
    """Sends requests to the engine, and prepares each when its turn has come.

    Those within this process's share of a batch need not ask for their turn first, which saves the
    main process a round trip. The share bounds the memory of what is prepared early.
    """

    def __init__(self, channel: Channel, preparer: Preparer, share_of_batch: int) -> None:
        self._channel, self._preparer, self._share_of_batch = channel, preparer, share_of_batch
        self._waiting: dict[int, tuple[EngineRequest, Callable[[str], None]]] = {}
        self._prepared: dict[int, Any] = {}  # kept, since the engine may read their media from here

    async def generate(self, request: EngineRequest, job: RunningJob) -> Completion:
        """Runs one request. Cancelling this aborts it."""
        ticket, of_the_job = next(_tickets), copy_context()
        with ExitStack() as stages:

            def enter_stage(name: str) -> None:
                stages.close()
                stages.enter_context(of_the_job.run(stage, name))

            enter_stage("engine_wait")
            # vLLM's span is the attempt's child: that of the stage is lost if the worker is killed.
            self._waiting[ticket] = replace(request, trace=headers_of()), enter_stage
            try:
                has_room = len(self._waiting) <= self._share_of_batch
                prepared = await self.prepare(ticket) if has_room else None
                completion: Completion = await self._channel.call(
                    "generate", job.name, current_window.get(), ticket, prepared
                )
            finally:
                del self._waiting[ticket]
                self._prepared.pop(ticket, None)
        return completion

    async def prepare(self, ticket: int) -> Any:
        """Returns the request with this ticket, prepared."""
        if ticket not in self._waiting:
            raise Outage("The request was cancelled.")  # the main process is about to hear so
        request, enter_stage = self._waiting[ticket]
        enter_stage("inference")
        prepared = await self._preparer.prepare(request)
        if ticket in self._waiting:
            self._prepared[ticket] = prepared
        return prepared

    def enter_stage(self, ticket: int, name: str) -> None:
        """Counts a request's time toward this stage from now on, unless it was cancelled."""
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
    """Takes from the main process's budget of this name, as `Budget` does."""

    channel: Channel
    name: str

    async def take(self, owner: Hashable, job: Hashable = None, amount: int = 1) -> _GrantProxy:
        """Waits for its turn."""
        grant = await self._ask(True, owner, job, amount)
        assert grant
        return grant

    async def take_if_free(
        self, owner: Hashable, job: Hashable = None, amount: int = 1
    ) -> _GrantProxy | None:
        """Returns None if it would have to wait."""
        return await self._ask(False, owner, job, amount)

    async def _ask(self, wait: bool, *request: Any) -> _GrantProxy | None:
        grant = _GrantProxy(self.channel, next(_tickets))
        try:
            is_granted = await self.channel.call("take", grant.ticket, self.name, wait, *request)
        except BaseException:
            grant.release()  # the answer may have been on its way
            raise
        return grant if is_granted else None


class ModelHelpersProxy:
    """Reaches the worker's processes with helper models, as `ModelHelpers` does."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._weights: dict[HelperRole, Weights] = {}

    async def weights(self, role: HelperRole) -> Weights:
        """Returns the model for a role."""
        if role not in self._weights:
            self._weights[role] = await self._channel.call("helper_weights", role)
        return self._weights[role]

    async def call(self, command: Command) -> Any:
        """Returns a helper's answer."""
        return await self._channel.call("call_model_helper", command)
