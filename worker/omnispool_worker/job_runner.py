"""One job from claim to outcome, in a Celery thread. A job process does its work."""

import asyncio
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial

import structlog
from opentelemetry.trace import Span

from omnispool.errors import Code, OmnispoolError, Outage, PermanentFault, TransientFault
from omnispool.queue.publisher import JobQueue, Lane, Ticket
from omnispool.runtime.tracing import (
    context_of,
    ending,
    headers_of,
    mark_failed,
    start_attempt,
    tracer,
)
from omnispool.schemas.requests import Priority
from omnispool.settings import Settings
from omnispool.storage.failures import StoreIsBusy
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.jobs import leases, transitions
from omnispool.store.jobs.leases import Claim
from omnispool.store.jobs.turns import WaitingLine, waiting_lines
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
from omnispool_worker.slots import JobSlots, NoJobCanStart

log = structlog.get_logger()

# Of one window: one in company, then two alone, as the first alone could be someone's `kill`.
DEATHS_OF_A_POISON_JOB = 3
# One claims, and the other records failures.
_DATABASE_CONNECTIONS = 2


def _traced(claim: Claim, model: str) -> Span:
    """Sends the span of the wait in the queue, and starts that of the attempt."""
    if claim.trace and claim.due_seconds:
        due_at = time.time_ns() - int(claim.due_seconds * 1e9)
        tracer.start_span("queue", context_of(claim.trace), start_time=due_at).end()
    facts = claim.log_fields | {"run": claim.run, "model": model, "worker": claim.worker}
    return start_attempt(claim.trace, str(claim.lease), None, **facts)


class JobRunner:
    """Claims a job for each message, runs it, and stores how it ended."""

    def __init__(
        self,
        worker_id: str,
        settings: Settings,
        model: str,
        host: EngineHost,
        processes: JobProcesses,
        heartbeat: Heartbeat,
        slots: JobSlots,
    ) -> None:
        self.draining = False
        self.threads_at_work: set[int] = set()
        self._worker_id, self._settings, self._model = worker_id, settings, model
        self._host, self._processes, self._heartbeat = host, processes, heartbeat
        self._loop = asyncio.get_running_loop()
        self._database = Database(settings, _DATABASE_CONNECTIONS)
        self._polling = Database(settings, connections=1, polling=True)
        self._objects = ObjectStore(settings)
        self._slots, self._queue = slots, JobQueue(self._settings)
        self._waiting_for_storage = threading.Lock()

    def accepting(self) -> bool:
        """Says whether the worker may take another message."""
        paused = self.draining or self._waiting_for_storage.locked()
        return self._host.ready and self._processes.ready.is_set() and not paused

    def run(self, named_job_id: str, priority: Priority) -> None:
        """Runs the job whose turn it is, which need not be the one that the message names."""
        self.threads_at_work.add(threading.get_ident())
        try:
            lane = Lane(self._model, priority)
            claim = retry_through_outage(self._claim, Ticket(named_job_id, lane))
            if claim is None:
                return
            first_lease = claim.lease
            try:
                while claim:  # a job's last step passes its slot on to that job
                    with (
                        structlog.contextvars.bound_contextvars(**claim.log_fields),
                        ending(_traced(claim, self._model)) as span,
                    ):
                        claim = self._run_claimed(replace(claim, trace=headers_of(span)), span)
            finally:
                self._slots.release(first_lease)
        finally:
            self.threads_at_work.discard(threading.get_ident())

    def _claim(self, message: Ticket) -> Claim | None:
        def claim_first_of(line: WaitingLine, count: int) -> list[Claim]:
            seconds = self._settings.lease_seconds
            return leases.claim_first_of(self._database, line, count, self._worker_id, seconds)

        if self.accepting():
            find_lines = partial(waiting_lines, self._polling, message.lane)
            with suppress(NoJobCanStart):
                return self._slots.claim_next(message.lane.priority, find_lines, claim_first_of)
        # For another worker, or for later. If this fails, the scheduler makes up for it.
        self._queue.publish([message])
        return None

    def _run_claimed(self, claim: Claim, span: Span) -> Claim | None:
        lease = claim.lease
        # The job's id comes first, for the logs of the engine's requests.
        step = f"{claim.step_number}." if claim.step else ""
        name = f"{lease.user_job_id}-{step}{lease.number}"
        job = RunningJob(name, claim.spec.priority, claim.owner, Counter(claim.engine_deaths))
        assigned = AssignedJob(
            job, partial(self._slots.end_download, lease), partial(self._slots.end_decoding, lease)
        )
        work = asyncio.run_coroutine_threadsafe(self._processes.run(claim, assigned), self._loop)
        stop = partial(self._loop.call_soon_threadsafe, self._processes.stop, name, lease)
        with self._heartbeat.holding(lease, stop):
            try:
                outcome = work.result()
                if isinstance(outcome, Claim):
                    return outcome
                if outcome:
                    outcome.record()
            except Exception as error:
                mark_failed(span, error)
                retry_through_outage(self._settle, claim, job, error)
                if isinstance(error, Outage) and not isinstance(error, JobStopped):
                    self._pause_until_storage_works()
        return None

    def _settle(self, claim: Claim, job: RunningJob, error: Exception) -> None:
        """Each of these does nothing if the lease is gone."""
        database, lease = self._database, claim.lease
        match error:
            case EngineDied():
                self._settle_engine_death(claim, job)
            case Outage():
                transitions.hand_back(database, lease, error)
            case StoreIsBusy():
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
                retry_through_outage(self._objects.check_round_trip)
            finally:
                self._waiting_for_storage.release()
