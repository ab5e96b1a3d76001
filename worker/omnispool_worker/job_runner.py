"""One job from claim to outcome, in a Celery thread. The pipeline runs on the event loop."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, ParamSpec, TypeVar

import structlog

from omnispool.errors import Code, OmnispoolError, Outage, PermanentFault, TransientFault
from omnispool.formats.table import FORMATS, render
from omnispool.queue.publisher import JobQueue, Lane, Ticket
from omnispool.schemas.requests import Priority
from omnispool.schemas.results import Result
from omnispool.storage.uris import result_prefix
from omnispool.store.database import Database
from omnispool.store.jobs import transitions
from omnispool.store.jobs.checkpoints import load_checkpoints, save_checkpoint
from omnispool.store.jobs.transitions import Claim
from omnispool.store.jobs.turns import WaitingLine, waiting_lines
from omnispool_worker.engine.interface import EngineDied
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.heartbeat import Heartbeat
from omnispool_worker.metrics import record_success
from omnispool_worker.pipeline.executor import PipelineExecutor
from omnispool_worker.slots import JobSlots, NoJobCanStart

log = structlog.get_logger()

P = ParamSpec("P")
T = TypeVar("T")

# Of one window: one in company, then two alone, as the first alone could be someone's `kill`.
DEATHS_OF_A_POISON_JOB = 3
_OUTAGE_POLL_SECONDS = 0.5
_ARTIFACTS: tuple[str, ...] = ("json", "txt")


def _retry_through_outage(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    while True:
        try:
            return function(*args, **kwargs)
        except Outage as outage:
            log.warning("waiting out an outage", error=outage.message)
            time.sleep(_OUTAGE_POLL_SECONDS)


class JobRunner:
    """Claims a job for each message, runs it, and stores how it ended."""

    def __init__(
        self,
        worker_id: str,
        executor: PipelineExecutor,
        database: Database,
        heartbeat: Heartbeat,
        slots: JobSlots,
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        self.draining = False
        self.threads_at_work: set[int] = set()
        self._worker_id = worker_id
        self._executor = executor
        self._database = database
        self._heartbeat = heartbeat
        self._loop = loop
        self._settings, self._objects = executor.settings, executor.objects
        self._slots, self._queue = slots, JobQueue(self._settings)
        self._waiting_for_storage = threading.Lock()

    def accepting(self) -> bool:
        """Says whether the worker may take another message."""
        paused = self.draining or self._waiting_for_storage.locked()
        return self._executor.host.ready and not paused

    def run(self, named_job_id: str, priority: Priority) -> None:
        """Runs the job whose turn it is, which need not be the one that the message names."""
        self.threads_at_work.add(threading.get_ident())
        try:
            lane = Lane(self._executor.entry.name, priority)
            claim = _retry_through_outage(
                self._claim, Ticket(named_job_id, lane, datetime.now(UTC))
            )
            if claim is None:
                return
            job_id = claim.lease.job_id
            try:
                with structlog.contextvars.bound_contextvars(job_id=job_id, attempt=claim.attempt):
                    self._run_claimed(claim)
            finally:
                self._slots.release(claim.lease)
        finally:
            self.threads_at_work.discard(threading.get_ident())

    def _claim(self, message: Ticket) -> Claim | None:
        def claim_first_of(line: WaitingLine) -> Claim | None:
            seconds = self._settings.lease_seconds
            return transitions.claim(self._database, line.first_job(), self._worker_id, seconds)

        if self.accepting():
            find_lines = partial(waiting_lines, self._database, message.lane)
            with suppress(NoJobCanStart):
                return self._slots.claim_next(message.lane.priority, find_lines, claim_first_of)
        # For another worker, or for later. If this fails, the scheduler makes up for it.
        self._queue.publish([message])
        return None

    def _run_claimed(self, claim: Claim) -> None:
        lease = claim.lease
        name = f"{lease.job_id}-{lease.number}"
        job = RunningJob(name, claim.spec.priority, claim.owner, Counter(claim.engine_deaths))
        work = asyncio.run_coroutine_threadsafe(self._process(claim, job), self._loop)
        with self._heartbeat.holding(lease, work.cancel):
            try:
                self._store(claim, work.result())
            except Exception as error:
                _retry_through_outage(self._settle, claim, job, error)
                if isinstance(error, Outage):
                    self._pause_until_storage_works()

    async def _process(self, claim: Claim, job: RunningJob) -> Result:
        async def save(window: str, content: dict[str, Any], progress: float) -> None:
            # A lost checkpoint only costs time, and only after a crash.
            with suppress(Outage):
                await asyncio.to_thread(
                    save_checkpoint, self._database, claim.lease, window, content, progress
                )

        checkpoints = {}
        if claim.lease.number > 1:
            checkpoints = await asyncio.to_thread(
                load_checkpoints, self._database, claim.lease.job_id
            )
        end_download = partial(self._slots.end_download, claim.lease)
        return await self._executor.run(claim.spec, job, checkpoints, save, end_download)

    def _store(self, claim: Claim, result: Result) -> None:
        """Objects first, so that a job that has succeeded always has them."""
        started = time.monotonic()
        prefix = result_prefix(claim.lease.job_id, claim.lease.number)
        keys = {name: f"{prefix}result.{name}" for name in _ARTIFACTS}
        result.artifacts = {name: self._objects.uri(key) for name, key in keys.items()}
        for name, key in keys.items():
            _retry_through_outage(
                self._objects.put, key, render(result, name), FORMATS[name].content_type
            )
        if _retry_through_outage(transitions.succeed, self._database, claim.lease, result):
            around = {"queue": claim.waited_seconds, "store": time.monotonic() - started}
            record_success(result, result.timings | around)
            log.info("job succeeded", media_seconds=result.duration)
        else:
            log.info("result dropped: the job is no longer ours")
            with suppress(Outage):
                self._objects.delete(keys.values())

    def _settle(self, claim: Claim, job: RunningJob, error: Exception) -> None:
        """Each of these does nothing if the lease is gone."""
        database, lease = self._database, claim.lease
        match error:
            case CancelledError():
                log.info("job stopped")
                transitions.hand_back(database, lease, Outage("The worker was shut down."))
            case EngineDied():
                self._settle_engine_death(claim, job)
            case Outage():
                transitions.hand_back(database, lease, error)
            case TransientFault():
                log.warning("attempt failed", code=error.code, error=error.message)
                transitions.retry_later(database, claim, error, self._settings)
            case OmnispoolError():
                log.info("job failed", code=error.code, error=error.message)
                transitions.fail(database, lease, error)
            case _:
                log.error("unexpected error", exc_info=error)
                message = f"A fault in omnispool ({type(error).__name__}); the worker's log has it."
                fault = TransientFault(Code.INTERNAL_ERROR, message)
                transitions.retry_later(database, claim, fault, self._settings)

    def _settle_engine_death(self, claim: Claim, job: RunningJob) -> None:
        # An engine that dies during a drain was probably sent the same signal.
        deaths = claim.engine_deaths if self.draining else dict(job.engine_deaths)
        if max(deaths.values(), default=0) >= DEATHS_OF_A_POISON_JOB:
            message = (
                "The engine crashed or hung twice with only this job in it. The worker's log has "
                "vLLM's error. Try converting the input, or another model."
            )
            transitions.fail(
                self._database, claim.lease, PermanentFault(Code.POISON_INPUT, message)
            )
        else:
            reason = Outage("The engine stopped and is being restarted.")
            transitions.hand_back(self._database, claim.lease, reason, engine_deaths=deaths)

    def _pause_until_storage_works(self) -> None:
        """Or the whole queue would be claimed and handed back, over and over."""
        if self._waiting_for_storage.acquire(blocking=False):
            try:
                _retry_through_outage(self._objects.check_round_trip)
            finally:
                self._waiting_for_storage.release()
