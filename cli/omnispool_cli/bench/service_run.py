"""Running a growing number of jobs through a local stack, and measuring its worker meanwhile."""

import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from omnispool.client import Client
from omnispool.errors import SetupError
from omnispool.schemas.jobs import Job
from omnispool.schemas.results import Result
from omnispool.settings import load_settings
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import S3Uri
from omnispool.store.database import Database
from omnispool.store.workers import WorkerDetails, recent_workers
from omnispool_cli.bench.cpu_time import cpu_seconds_by_role
from omnispool_cli.terminal import print_note
from omnispool_worker.job_processes.pool import default_count

_MOST_JOBS = 20_000
_SUBMITTING_THREADS = 8
# After a run, wait this long for the worker to store its latest statistics.
_REPORT_SECONDS = 3
_WATCH_SECONDS = 1


@dataclass(frozen=True)
class ServiceRun:
    """Holds the figures of one run of jobs. Shares are between 0 and 1."""

    device: str
    jobs: int
    seconds: float
    media_seconds: float
    language: str | None
    batch_size: int
    busy_share: float  # the share of the time in which the engine had a request
    full_share: float  # how full the engine's batch was, on average
    cache_share: float  # how full the KV cache was at its fullest
    preemptions: int
    submitting_share: float  # the share of the time that went to submitting the jobs
    cores: int
    job_processes: int
    machine_share: float  # how busy the machine's cores were
    cores_by_role: dict[str, float]


def run_service(
    client: Client, model: str, paths: list[Path], options: dict[str, Any], seconds: float
) -> ServiceRun:
    """Raises the number of jobs until a run lasts about `seconds`, and returns that run."""
    settings = load_settings()
    uris = [S3Uri("media", f"bench/{number}/{path.name}") for number, path in enumerate(paths)]
    for path, uri in zip(paths, uris, strict=True):
        ObjectStore(settings).write(uri, path.read_bytes(), "application/octet-stream")
    with closing(Database(settings, connections=1)) as database:
        runner = _Runner(client, database, {"model": model} | options)
        rounds = 1
        runner.run(uris[:1])  # warm up, since the first job also starts a decoder
        while True:
            print_note(f"Running {rounds * len(uris)} job(s)…")
            run = runner.run(uris * rounds, settings.worker_job_processes)
            if run.seconds >= 0.7 * seconds or 2 * run.jobs > _MOST_JOBS:
                return run
            wanted = round(rounds * min(8, max(2, seconds / run.seconds)))
            rounds = min(wanted, _MOST_JOBS // len(uris))


@dataclass(frozen=True)
class _Runner:
    client: Client
    database: Database
    options: dict[str, Any]

    def run(self, uris: list[S3Uri], job_processes: int | None = None) -> ServiceRun:
        before = self._worker()
        cpu_before, started = cpu_seconds_by_role(before.pid), time.monotonic()
        psutil.cpu_percent()
        with ThreadPoolExecutor(_SUBMITTING_THREADS) as pool:
            jobs = list(pool.map(lambda uri: self.client.submit(str(uri), **self.options), uris))
            submitting_seconds, fullest = time.monotonic() - started, 0.0
            waiting = pool.submit(self._wait_for_all, jobs[-1])
            while not wait([waiting], _WATCH_SECONDS).done:
                fullest = max(fullest, self._worker().kv_cache_usage)
            waiting.result()
        seconds, machine_share = time.monotonic() - started, psutil.cpu_percent() / 100
        cpu = cpu_seconds_by_role(before.pid)
        time.sleep(_REPORT_SECONDS)
        after, results = self._worker(), [self._result(job) for job in jobs]
        return ServiceRun(
            device=after.device,
            jobs=len(jobs),
            seconds=seconds,
            media_seconds=sum(result.duration for result in results),
            language=results[0].language,
            batch_size=after.batch_size,
            busy_share=(after.busy_seconds - before.busy_seconds) / seconds,
            full_share=(after.full_seconds - before.full_seconds) / seconds,
            cache_share=fullest,
            preemptions=after.preemptions - before.preemptions,
            submitting_share=submitting_seconds / seconds,
            cores=len(os.sched_getaffinity(0)),
            job_processes=job_processes or default_count(after.device),
            machine_share=machine_share,
            cores_by_role={role: (cpu[role] - cpu_before[role]) / seconds for role in cpu},
        )

    def _wait_for_all(self, last: Job) -> None:
        self.client.wait(last.id)
        for status in ("queued", "running"):
            for job in self.client.jobs(status=status):
                self.client.wait(job.id)

    def _worker(self) -> WorkerDetails:
        workers = [worker for worker in recent_workers(self.database) if worker.state == "ready"]
        if not workers:
            raise SetupError("The worker failed during the run. Try: omnispool check-model")
        return workers[-1].details

    def _result(self, job: Job) -> Result:
        job = self.client.get(job.id)
        if job.result is None:
            raise SetupError(f"A job failed: {job.error.message if job.error else job.status}")
        return job.result
