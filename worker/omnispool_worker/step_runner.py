"""One step from its claim to its outcome. A job process does the work."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import partial

import structlog
from opentelemetry.trace import Span

from omnispool.errors import Code, OmnispoolError, Outage, PermanentFault, TransientFault
from omnispool.queue.publisher import JobQueue
from omnispool.runtime.tracing import (
    context_of,
    ending,
    headers_of,
    mark_failed,
    start_attempt,
    tracer,
)
from omnispool.settings import Settings
from omnispool.storage.failures import StoreThrottled
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.jobs import transitions
from omnispool.store.jobs.leases import Claim, Lease
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.engine.interface import EngineDied
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.heartbeat import Heartbeat
from omnispool_worker.job_processes.channel import internal_fault
from omnispool_worker.job_processes.pool import JobProcesses
from omnispool_worker.job_processes.process import JobStopped
from omnispool_worker.job_processes.shared_services import AssignedJob
from omnispool_worker.metrics import stage_of
from omnispool_worker.outages import retry_through_outage
from omnispool_worker.pipeline.transcription.handover import StepMoves
from omnispool_worker.slots import JobSlots

log = structlog.get_logger()

# A job fails once the engine has died this often while running the same window: once in a shared
# batch, then twice with the job alone, since a single death could be an operator's `kill`.
DEATHS_OF_A_POISON_JOB = 3
# Threads that store failures. They block during an outage, so they are separate from the event
# loop's default executor, which starts and stops the engine.
_THREADS = 4


def _traced(claim: Claim, model: str) -> Span:
    """Records a tracing span for the step's time in the queue, and starts the attempt's span."""
    if claim.trace and claim.due_seconds:
        due_at = time.time_ns() - int(claim.due_seconds * 1e9)
        tracer.start_span("queue", context_of(claim.trace), start_time=due_at).end()
    facts = claim.log_fields | {"run": claim.run, "model": model, "worker": claim.worker}
    return start_attempt(claim.trace, str(claim.lease), None, **facts)


class StepRunner:
    """Runs each claimed step as a task on the worker's event loop, and stores how it failed."""

    def __init__(
        self,
        settings: Settings,
        model: str,
        host: EngineHost,
        processes: JobProcesses,
        heartbeat: Heartbeat,
        slots: JobSlots,
    ) -> None:
        self.draining = False
        # Set when there may be a step to claim, or new room for one.
        self.may_claim = threading.Event()
        self._settings, self._model, self._slots = settings, model, slots
        self._host, self._processes, self._heartbeat = host, processes, heartbeat
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(_THREADS, "failures")
        self._database, self._objects = Database(settings, connections=2), ObjectStore(settings)
        self._queue = JobQueue(settings)
        self._waiting_for_storage = threading.Lock()

    def is_accepting(self) -> bool:
        paused = self.draining or self._waiting_for_storage.locked()
        return self._host.ready and self._processes.ready.is_set() and not paused

    def start(self, claim: Claim) -> None:
        """Starts a step that holds a slot, and frees the slot at its end. It is thread-safe."""
        asyncio.run_coroutine_threadsafe(self._run(claim), self._loop)

    async def _run(self, first: Claim) -> None:
        claim: Claim | None = first
        try:
            while claim:  # a job's last child step passes its slot on to the join step
                with (
                    structlog.contextvars.bound_contextvars(**claim.log_fields),
                    ending(_traced(claim, self._model)) as span,
                ):
                    claim = await self._run_claimed(replace(claim, trace=headers_of(span)), span)
        except Exception:
            log.exception("a step's end was not stored; its lease will expire")
        finally:
            self._give_back(self._slots.release, first.lease)

    def _give_back(self, free_room: Callable[[Lease], None], lease: Lease) -> None:
        free_room(lease)
        self.may_claim.set()

    async def _run_claimed(self, claim: Claim, span: Span) -> Claim | None:
        lease = claim.lease
        # `name` must start with the job's id, which `SharedServices.generate` reads for the logs.
        step = "" if lease.is_of_main_step else f"{lease.step_number}."
        name = f"{lease.job_id}-{step}{lease.number}"
        job = RunningJob(name, claim.spec.priority, claim.owner, Counter(claim.engine_deaths))
        assigned = AssignedJob(
            job,
            partial(self._give_back, self._slots.end_download, lease),
            partial(self._give_back, self._slots.end_decoding, lease),
        )
        stop = partial(self._loop.call_soon_threadsafe, self._processes.stop, name, lease)
        with self._heartbeat.holding(lease, stop):
            try:
                outcome = await self._processes.run(claim, assigned)
                if isinstance(outcome, Claim):
                    return outcome
                if outcome:
                    outcome.record()
            except Exception as error:
                mark_failed(span, error)
                store = partial(copy_context().run, self._store_failure, claim, job, error)
                await self._loop.run_in_executor(self._threads, store)
        return None

    def _store_failure(self, claim: Claim, job: RunningJob, error: Exception) -> None:
        retry_through_outage(self._settle, claim, job, error)
        if isinstance(error, Outage) and not isinstance(error, JobStopped):
            self._pause_until_storage_works()

    def _settle(self, claim: Claim, job: RunningJob, error: Exception) -> None:
        """Requeues or fails the step, as its error calls for, unless the lease is lost."""
        database, lease = self._database, claim.lease
        match error:
            case EngineDied():
                self._settle_engine_death(claim, job)
            case StepMoves():
                log.info("step moves to another model", model=error.model)
                transitions.move(database, lease, error.model, error)
                self._queue.wake(error.model)
            case Outage():
                transitions.hand_back(database, lease, error)
            case StoreThrottled():
                transitions.postpone(database, lease, error, self._settings)
            case TransientFault():
                log.warning("attempt failed", code=error.code, stage=stage_of(error))
                transitions.retry_later(database, claim, error, self._settings)
            case OmnispoolError():
                log.info("job failed", code=error.code, stage=stage_of(error))
                transitions.fail(database, lease, error)
            case _:
                transitions.retry_later(database, claim, internal_fault(error), self._settings)

    def _settle_engine_death(self, claim: Claim, job: RunningJob) -> None:
        # Do not blame the job for an engine's death while the worker shuts down: the engine
        # probably got the same signal as the worker.
        deaths = claim.engine_deaths if self.draining else dict(job.engine_deaths)
        if max(deaths.values(), default=0) >= DEATHS_OF_A_POISON_JOB:
            message = (
                "The engine crashed or hung twice with only this job in it. The worker's log has "
                "vLLM's error. Try converting the input."
            )
            transitions.fail(
                self._database, claim.lease, PermanentFault(Code.POISON_INPUT, message)
            )
        else:
            reason = Outage("The engine stopped and is being restarted.")
            transitions.hand_back(self._database, claim.lease, reason, engine_deaths=deaths)

    def _pause_until_storage_works(self) -> None:
        """Stops claiming while S3 is down, since every step would only be handed back."""
        if self._waiting_for_storage.acquire(blocking=False):
            try:
                retry_through_outage(self._objects.check_round_trip)
            finally:
                self._waiting_for_storage.release()
