"""A worker's life: load the model, take jobs, drain."""

import asyncio
import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NoReturn

import psutil
import structlog
import uvloop

from omnispool.errors import Outage, SetupError
from omnispool.ids import new_id
from omnispool.models.catalogue import ModelEntry
from omnispool.queue.consumer import consume
from omnispool.runtime.heap import trim_heap
from omnispool.runtime.log_privacy import describe_error, show_all_while
from omnispool.runtime.metrics import serve_metrics
from omnispool.runtime.processes import (
    allow_most_open_files,
    end_processes,
    memory_with_descendants,
    start_reaper,
)
from omnispool.runtime.tracing import configure_tracing, flush_spans
from omnispool.settings import Settings
from omnispool.store.workers import WorkerDetails, WorkerReport, WorkerState
from omnispool.text import redact, storable
from omnispool_worker import metrics
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.engine.interface import Engine
from omnispool_worker.families.base import Family
from omnispool_worker.gpus import Gpu, list_gpus
from omnispool_worker.heartbeat import Heartbeat
from omnispool_worker.job_processes.launcher import Launcher
from omnispool_worker.job_processes.pool import JobProcesses
from omnispool_worker.job_processes.process import JobProcess
from omnispool_worker.pipeline.redaction.languages import languages_by_kind
from omnispool_worker.preflight.canary import run_canary
from omnispool_worker.preflight.timestamps import choose_timestamps
from omnispool_worker.query_server import QueryServer
from omnispool_worker.readiness import Readiness
from omnispool_worker.slots import JobSlots
from omnispool_worker.step_claimer import StepClaimer
from omnispool_worker.step_runner import StepRunner

log = structlog.get_logger()

_HAND_BACK_SECONDS = 3
_MEMORY_CHECK_SECONDS = 5


class Worker:
    def __init__(
        self,
        settings: Settings,
        entry: ModelEntry,
        family: type[Family],
        launch: Callable[[], Engine],
        preflight: Callable[[], None] = lambda: None,
        # Loads libraries before the job processes are forked, so that they share the memory.
        preload: Callable[[], None] = lambda: None,
        wait_for_services: Callable[[], None] = lambda: None,  # runs while the model loads
    ) -> None:
        self.id = new_id("worker")
        self._settings, self._entry, self._family = settings, entry, family
        self._preflight, self._wait_for_services = preflight, wait_for_services
        allow_most_open_files()  # each request in the engine keeps a file open
        self._runner: StepRunner | None = None
        show_all_while(lambda: self._runner is None)
        self._launcher = Launcher(preload, JobProcess(settings, entry, family).serve)
        self._heartbeat = Heartbeat(settings, self._describe)
        self._host = EngineHost(
            launch, settings.engine_stall_seconds, entry.name, self._heartbeat.beat_now
        )
        self._slots = JobSlots(0, None)  # replaced once the engine's batch size is known
        self._gpus: list[Gpu] = []
        self._last_checked, self._readiness = time.monotonic(), Readiness()
        self._redacts_in = languages_by_kind(settings)
        self._last_state: WorkerState | None = None
        self._error: str | None = None

    def run(self) -> NoReturn:
        """Takes jobs until a signal or a failure, then drains and ends the process."""
        log.info("worker starting", worker=self.id, model=self._entry.name)
        configure_tracing("worker")
        model = self._entry.name
        metrics.SLOTS.labels(model).set_function(lambda: self._slots.count)
        metrics.SLOTS_IN_USE.labels(model).set_function(lambda: self._slots.in_use)
        probes = {
            "/healthz": self._loop_is_alive,
            "/readyz": lambda: self._describe().state == "ready",
        }
        serve_metrics(self._settings, probes)
        self._reaper = start_reaper()
        self._heartbeat.start()
        uvloop.new_event_loop().run_until_complete(self._serve())
        self._last_state = "failed" if self._error else "gone"
        farewell = threading.Thread(target=self._heartbeat.report, daemon=True)
        farewell.start()
        flush_spans()
        self._launcher.close()
        end_processes(psutil.Process().children(), grace_seconds=2)
        farewell.join(_HAND_BACK_SECONDS)
        if self._error:
            print(f"Error: {self._error}", file=sys.stderr, flush=True)
        # Exit without joining threads, which may be stuck in a model load or a dead connection.
        os._exit(1 if self._error else 0)

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        self._stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop.set)
        self._processes: asyncio.Future[JobProcesses] = loop.create_future()
        self._services_work = asyncio.Event()
        duties = (self._host_model(), self._host_jobs(), self._watch_memory(), self._stop.wait())
        tasks = [asyncio.create_task(duty) for duty in duties]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        if error := done.pop().exception():
            expected = isinstance(error, SetupError | Outage)
            self._error = redact(storable(str(error) if expected else describe_error(error)))
            log.error("worker failed", error=self._error, exc_info=None if expected else error)
        self._host.restarting_allowed = False
        if self._runner:
            await self._drain(self._runner)
            await self._processes.result().flush_spans()

    async def _host_model(self) -> None:
        await asyncio.to_thread(self._preflight)
        await self._host.run(self._prepare)

    async def _host_jobs(self) -> None:
        await asyncio.to_thread(self._wait_for_services)
        self._services_work.set()
        await (await self._processes).keep_alive()

    async def _prepare(self) -> None:
        """Tests a newly started engine with the canary requests.

        The first time, it also starts the job processes and begins to claim jobs.
        """
        log.info("running canary")
        model = self._host.engine.model
        await run_canary(self._entry, self._family(model), self._host)
        if self._runner is None:
            settings, entry = self._settings, self._entry
            gives_times = await choose_timestamps(entry, self._family, self._host)
            changes: dict[str, Any] = {"gives_times": gives_times}
            if model.device == "cpu":
                changes["padding_seconds"] = entry.padding_seconds
            await self._services_work.wait()
            processes = JobProcesses(settings, self._launcher, self._host, changes)
            self._processes.set_result(processes)
            await processes.ready.wait()
            # Allow twice the batch size, so that the engine stays full while other jobs fetch,
            # decode and store.
            count = settings.worker_slots or 2 * model.batch_size
            self._slots = JobSlots(count, settings.worker_downloads, processes.steps_at_once)
            self._runner = StepRunner(
                settings, entry.name, self._host, processes, self._heartbeat, self._slots
            )
            self._claimer = StepClaimer(self.id, settings, entry.name, self._slots, self._runner)
            self._run_for_ever("claimer", self._claimer.run)
            on_message = self._claimer.on_message
            self._run_for_ever("consumer", lambda: consume(settings, entry.name, on_message))
            if entry.embeds:
                self._run_for_ever(
                    "query server", QueryServer(settings, entry.name, self._host).run
                )
        trim_heap()
        log.info("worker ready", worker=self.id, model=self._entry.name, slots=self._slots.count)

    def _run_for_ever(self, name: str, duty: Callable[[], NoReturn]) -> None:
        """Runs `duty` in a thread. If it ever ends, the worker stops with an error."""
        loop = asyncio.get_running_loop()

        def run() -> None:
            try:
                duty()
            finally:
                self._error = f"The {name} has stopped; the log above says why."
                loop.call_soon_threadsafe(self._stop.set)

        threading.Thread(target=run, name=name, daemon=True).start()

    async def _watch_memory(self) -> None:
        limit = self._settings.worker_memory_limit
        while True:
            await asyncio.sleep(_MEMORY_CHECK_SECONDS)
            self._last_checked = time.monotonic()
            if self._runner and self._host.engine.model.device == "cuda":
                self._gpus = await asyncio.to_thread(list_gpus)
            if not (limit and self._host.ready):
                continue
            used = await asyncio.to_thread(memory_with_descendants)
            if used > limit:
                self._error = f"Using {used} bytes, over OMNISPOOL_WORKER_MEMORY_LIMIT."
                return

    def _loop_is_alive(self) -> bool:
        return time.monotonic() - self._last_checked < self._settings.engine_stall_seconds

    async def _drain(self, runner: StepRunner) -> None:
        runner.draining, self._last_state = True, "draining"
        self._heartbeat.beat_now()
        log.info("draining", jobs=self._heartbeat.jobs)
        self._stop.clear()
        loop = asyncio.get_running_loop()
        # Wait for running jobs until the deadline. A second stop signal ends the wait early.
        deadline = loop.time() + self._settings.drain_seconds
        claimer = self._claimer
        while claimer.work_in_hand and loop.time() < deadline and not self._stop.is_set():
            await asyncio.sleep(0.05)
        # Hand unfinished steps back to the queue. Hundreds take a while, so keep waiting for as
        # long as their number keeps falling.
        left = math.inf
        while in_hand := claimer.work_in_hand:
            if in_hand < left:
                left, deadline = in_hand, loop.time() + _HAND_BACK_SECONDS
            elif loop.time() > deadline:
                break
            self._heartbeat.stop_all()
            await asyncio.sleep(0.1)

    def _describe(self) -> WorkerReport:
        host = self._host
        waiting: WorkerState = "restarting" if self._runner else "loading"
        details = WorkerDetails(
            host=socket.gethostname(),
            pid=os.getpid(),
            slots=self._slots.count,
            jobs=self._heartbeat.jobs,
            restarts=host.restarts,
            batch_size=host.occupancy.batch_size,
            busy_seconds=host.occupancy.busy_seconds,
            full_seconds=host.occupancy.full_seconds,
            error=self._error,
            redacts_in=self._redacts_in,
            gpu_memory_used=sum(gpu.used for gpu in self._gpus),
            gpu_memory_total=sum(gpu.total for gpu in self._gpus),
        )
        if self._runner:
            details = details.model_copy(update=asdict(host.engine.stats()))
            details.device = host.engine.model.device
        if host.ready:
            self._readiness.note_ready()
            details.standstill_seconds = host.standstill_seconds
        details.ready_seconds = self._readiness.seconds
        details.break_seconds = self._readiness.break_seconds
        state = self._last_state or ("ready" if host.ready else waiting)
        return WorkerReport(self.id, self._entry.name, state, details)
