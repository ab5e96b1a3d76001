"""Storing the results of jobs and the outputs of steps."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import TypeVar

import structlog
from pydantic import BaseModel

from omnispool.errors import Outage, PermanentFault
from omnispool.formats.table import FORMATS, render
from omnispool.schemas.results import Result
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import result_prefix
from omnispool.store.database import Database
from omnispool.store.jobs import transitions
from omnispool.store.jobs.leases import Claim, Lease
from omnispool.store.jobs.steps import finish_child
from omnispool_worker.outages import retry_through_outage

log = structlog.get_logger()

T = TypeVar("T")

_THREADS = 32
_ARTIFACTS = ("json", "txt")
# A longer result is committed alone, since it would delay the others in a shared transaction.
_MAX_SHARED_COMMIT_CHARACTERS = 20_000


class ResultWriter:
    """Writes results to S3, and commits those that are ready together in one transaction."""

    def __init__(self, database: Database, objects: ObjectStore) -> None:
        self._database, self._objects = database, objects
        self._pending: dict[Lease, Result] = {}
        self._committed: set[Lease] = set()
        self._committing = asyncio.Lock()
        # These threads block during an outage, so they must not come from the default executor.
        self._threads = ThreadPoolExecutor(_THREADS, "results")

    async def store(self, lease: Lease, result: Result, has_files: bool = True) -> bool:
        """Stores a job's result, and returns False if the lease was lost.

        S3 is written before the commit, so that a job that has succeeded always has its files.
        """
        prefix = result_prefix(lease.job_id, lease.number)
        keys = {name: f"{prefix}result.{name}" for name in _ARTIFACTS if has_files}
        result.artifacts |= {name: self._objects.uri(key) for name, key in keys.items()}
        if keys:
            await self._in_thread(self._put, keys, result)
        if len(result.text) <= _MAX_SHARED_COMMIT_CHARACTERS:
            self._pending[lease] = result
            await self._commit_pending(lease)
            if lease in self._committed:
                self._committed.remove(lease)
                return True
        return await self._in_thread(self._commit_alone, lease, result, keys)

    async def store_step(
        self, claim: Claim, outcome: BaseModel | PermanentFault, lease_seconds: float
    ) -> Claim | None:
        """Commits a child step's output. The job's last child gets a claim of the join step."""

        def commit() -> Claim | None:
            content = outcome.model_dump(mode="json") if isinstance(outcome, BaseModel) else outcome
            return retry_through_outage(finish_child, self._database, claim, content, lease_seconds)

        return await self._in_thread(commit)

    async def _in_thread(self, function: Callable[..., T], *arguments: object) -> T:
        run_in_context = partial(copy_context().run, function, *arguments)
        return await asyncio.get_running_loop().run_in_executor(self._threads, run_in_context)

    def _put(self, keys: dict[str, str], result: Result) -> None:
        for name, key in keys.items():
            content_type = FORMATS[name].content_type
            retry_through_outage(self._objects.put, key, render(result, name), content_type)

    async def _commit_pending(self, lease: Lease) -> None:
        async with self._committing:
            # While this call waited for the lock, another may have taken its result to commit.
            if lease in self._pending:
                results, self._pending = self._pending, {}
                # After any error, `store` commits each result alone. That waits out an outage, and
                # fails only the job that caused a fault.
                with suppress(Exception):
                    self._committed |= await self._in_thread(
                        transitions.succeed_together, self._database, results
                    )

    def _commit_alone(self, lease: Lease, result: Result, keys: dict[str, str]) -> bool:
        if retry_through_outage(transitions.succeed, self._database, lease, result):
            return True
        log.info("result dropped: the job is no longer ours")
        with suppress(Outage):
            self._objects.delete(keys.values())
        return False
