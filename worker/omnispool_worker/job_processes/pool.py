"""The pool of job processes, as the worker's main process manages it."""

import asyncio
import os
import pickle
from contextlib import suppress
from typing import Any

import psutil
import structlog

from omnispool.errors import Code, OmnispoolError, Outage, SetupError, TransientFault
from omnispool.runtime.stalls import Stall
from omnispool.settings import Settings
from omnispool.store.jobs.leases import Claim, Lease
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.helper_models.pool import ModelHelpers
from omnispool_worker.job_processes.channel import Channel, ChannelClosed
from omnispool_worker.job_processes.launcher import Launcher
from omnispool_worker.job_processes.shared_services import AssignedJob, SharedServices
from omnispool_worker.metrics import Success
from omnispool_worker.pipeline.budgets import make_budgets

log = structlog.get_logger()

# By default, one job process is started for this many cores. A process and its decoders use about
# two, but without a GPU most cores must be left to the engine.
_CORES_A_PROCESS = {"cuda": 2, "cpu": 16}
_DECODING_STEPS_A_PROCESS = {"cuda": 2, "cpu": 1}
_MOST_BY_DEFAULT = 8
_PING_SECONDS = 10
_FLUSH_SECONDS = 2


def default_count(device: str) -> int:
    return max(1, min(_MOST_BY_DEFAULT, len(os.sched_getaffinity(0)) // _CORES_A_PROCESS[device]))


class JobProcesses:
    def __init__(
        self,
        settings: Settings,
        launcher: Launcher,
        host: EngineHost,
        model_changes: dict[str, Any],
    ) -> None:
        model = host.engine.model
        self.count = settings.worker_job_processes or default_count(model.device)
        self.steps_at_once = self.count * _DECODING_STEPS_A_PROCESS[model.device]
        self.ready = asyncio.Event()  # set while at least one process can take a job
        self._launcher, self._host = launcher, host
        self._stall_seconds = settings.engine_stall_seconds
        share_of_batch = model.batch_size // self.count
        self._setup = pickle.dumps(host.engine.preparer), model_changes, share_of_batch
        self._model_helpers = ModelHelpers(settings, model.device)
        self._budgets = make_budgets(settings, self._model_helpers.capacity)
        self._living: list[SharedServices] = []

    async def keep_alive(self) -> None:
        """Starts the processes and replaces any that dies or hangs. Raises if one cannot start."""
        await asyncio.gather(*(self._keep_one_alive() for _ in range(self.count)))

    async def run(self, claim: Claim, job: AssignedJob) -> Success | Claim | None:
        """Calls `JobProcess.run` in the process that has the fewest jobs."""
        if not self._living:
            raise Outage("The worker's job processes are being restarted.")
        process, name = min(self._living, key=lambda each: len(each.jobs)), job.running.name
        process.jobs[name] = job
        try:
            outcome: Success | Claim | None = await process.channel.call("run", claim, name)
        except ChannelClosed:
            message = (
                "The process that ran the job died or hung. Check the worker's log, and whether "
                "it ran out of memory."
            )
            raise TransientFault(Code.WORKER_LOST, message) from None
        finally:
            del process.jobs[name]
        return outcome

    def stop(self, name: str, lease: Lease) -> None:
        for process in self._living:
            if name in process.jobs:
                process.channel.tell("stop", lease)

    async def flush_spans(self) -> None:
        """Gives each process a moment to export its trace spans before the worker exits."""
        with suppress(TimeoutError, ChannelClosed):
            async with asyncio.timeout(_FLUSH_SECONDS):
                for process in list(self._living):
                    await process.channel.call("flush_spans")

    async def _keep_one_alive(self) -> None:
        while True:
            process = SharedServices(self._host, self._budgets, self._model_helpers)
            process.channel = channel = Channel(self._launcher.launch(), process)
            try:
                pid = await channel.call("load", *self._setup)
            except (ChannelClosed, OmnispoolError):
                raise SetupError("A job process could not start; the log says why.") from None
            self._living.append(process)
            log.info("job process started", pid=pid)
            self.ready.set()
            with suppress(psutil.NoSuchProcess):
                await self._watch(channel, psutil.Process(pid))
            log.error("a job process died or hung", pid=pid, jobs=len(process.jobs))
            self._living.remove(process)
            if not self._living:
                self.ready.clear()
            channel.close()
            # Yield, so that the dead process's pending calls are cancelled first. Otherwise one
            # could acquire a shared resource after `release_all`, and never release it.
            await asyncio.sleep(0)
            process.release_all()

    async def _watch(self, channel: Channel, process: psutil.Process) -> None:
        """Returns when the process has died, or has been killed for answering no ping."""
        stall = Stall(self._stall_seconds)
        while True:
            ping = asyncio.create_task(channel.call("ping"))
            await asyncio.wait([channel.closed], timeout=_PING_SECONDS)
            has_answered = ping.done() and not ping.exception()
            ping.cancel()
            if channel.closed.done():
                return
            if has_answered:
                stall = Stall(self._stall_seconds)
            elif stall.is_hung_after(_PING_SECONDS, [process]):
                process.kill()
                return
