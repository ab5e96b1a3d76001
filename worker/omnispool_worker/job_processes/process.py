"""A job process: it runs jobs from their inputs to their stored results, many at once."""

import asyncio
import os
import pickle
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import structlog
from threadpoolctl import threadpool_limits

from omnispool.errors import Outage
from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.results import Result
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.jobs.checkpoints import load_checkpoints, save_checkpoint
from omnispool.store.jobs.transitions import Claim, Lease, find_lost
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.families.base import Family
from omnispool_worker.job_processes.channel import Channel
from omnispool_worker.job_processes.proxies import BudgetProxy, EngineProxy, ModelHelpersProxy
from omnispool_worker.job_processes.result_writer import ResultWriter
from omnispool_worker.media.decoder.pool import Decoders
from omnispool_worker.metrics import Success
from omnispool_worker.pipeline.budgets import WorkerBudgets
from omnispool_worker.pipeline.executor import PipelineExecutor

log = structlog.get_logger()

# One commits results, and the others checkpoints and results that are large.
_DATABASE_CONNECTIONS = 3
_THREADS = 64
_CANCEL_SECONDS = 0.5  # how soon a job that is no longer ours is stopped


class JobStopped(Outage):
    """Means that the job was cancelled or taken away, or that the worker is shutting down."""


class JobProcess:
    """Does what the main process asks. Its public methods are called through the channel."""

    def __init__(self, settings: Settings, entry: ModelEntry, family: type[Family]) -> None:
        self._settings, self._entry, self._family = settings, entry, family
        self._pipelines: dict[Lease, asyncio.Task[Result]] = {}

    def serve(self, connection: socket.socket) -> None:
        """Blocks until the main process hangs up."""
        with closing(Decoders(self._settings.decoder_stall_seconds)) as self._decoders:
            asyncio.new_event_loop().run_until_complete(self._serve(connection))

    async def _serve(self, connection: socket.socket) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, "io"))
        self._channel = Channel(connection, self)
        await self._channel.closed

    async def load(self, pickled_preparer: bytes, model_changes: dict[str, Any]) -> int:
        """Gets ready for jobs, and returns this process's id."""
        settings, channel = self._settings, self._channel
        preparer = pickle.loads(pickled_preparer)
        family = self._family(replace(preparer.model, **model_changes))
        threadpool_limits(1)  # the cores are used by having several of these processes
        self._engine = EngineProxy(channel, preparer)
        self._database, objects = Database(settings, _DATABASE_CONNECTIONS), ObjectStore(settings)
        self._writer = ResultWriter(self._database, objects)
        self._executor = PipelineExecutor(
            settings,
            self._entry,
            family,
            self._engine.generate,
            self._decoders,
            objects,
            WorkerBudgets.of(settings, family.model.batch_size, partial(BudgetProxy, channel)),
            ModelHelpersProxy(channel),
        )
        self._watching = asyncio.create_task(self._watch_leases())
        return os.getpid()

    async def ping(self) -> None:
        """Shows that the event loop still runs."""

    async def prepare(self, ticket: int) -> Any:
        """Returns a request that has been given a place in the engine."""
        return await self._engine.prepare(ticket)

    async def run(self, claim: Claim, name: str) -> Success | None:
        """Returns None if the result came too late, and raises what keeps the job from one."""
        structlog.contextvars.bind_contextvars(job_id=claim.lease.job_id, attempt=claim.attempt)
        self._pipelines[claim.lease] = pipeline = asyncio.create_task(self._process(claim, name))
        try:
            await asyncio.wait([pipeline])
        finally:
            self._pipelines.pop(claim.lease, None)
        if pipeline.cancelled():
            log.info("job stopped")
            raise JobStopped("The worker was shut down.")
        result, started = pipeline.result(), time.monotonic()
        if not await self._writer.store(claim.lease, result):
            return None
        log.info("job succeeded", media_seconds=result.duration)
        around = {"queue": claim.waited_seconds, "store": time.monotonic() - started}
        return Success(result.model, result.duration, result.usage, result.timings | around)

    def stop(self, lease: Lease) -> None:
        """Stops the job, unless its result is already being stored."""
        if lease in self._pipelines:
            self._pipelines.pop(lease).cancel()

    async def _watch_leases(self) -> None:
        while True:
            await asyncio.sleep(_CANCEL_SECONDS)
            if leases := list(self._pipelines):
                with suppress(Outage):
                    for lost in await asyncio.to_thread(find_lost, self._database, leases):
                        self.stop(lost)

    async def _process(self, claim: Claim, name: str) -> Result:
        async def save(window: str, content: dict[str, Any], progress: float) -> None:
            values = (window, content, progress, self._settings.lease_seconds)
            # A lost checkpoint only costs time, and only after a crash.
            with suppress(Outage):
                await asyncio.to_thread(save_checkpoint, self._database, claim.lease, *values)

        checkpoints = {}
        if claim.lease.number > 1:
            checkpoints = await asyncio.to_thread(
                load_checkpoints, self._database, claim.lease.job_id
            )
        job = RunningJob(name, claim.spec.priority, claim.owner)
        fetched = partial(self._channel.tell, "inputs_fetched", name)
        return await self._executor.run(claim.spec, job, checkpoints, save, fetched)
