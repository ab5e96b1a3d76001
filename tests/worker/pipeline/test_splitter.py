import asyncio

from omnispool.schemas.requests import JobSpec
from omnispool.store.jobs.leases import Claim, Lease
from omnispool.store.workers import WorkerDetails, WorkerReport, report_worker
from omnispool_worker.pipeline.splitter import Splitter
from tests.support.databases import insert_jobs, sql

LARGE = 10**8


def least_seconds(cluster, database, device="cpu", size=LARGE, priority="normal", **settings):
    spec = JobSpec(task="transcribe", model="m", inputs=[], priority=priority)
    claim = Claim(Lease("job", 1), spec, "team", 1, {}, 0)
    settings = cluster.settings.model_copy(update={"split": "auto"} | settings)
    splitter = Splitter(settings, database, None, None, device, claim)
    splitting = asyncio.run(splitter.splitting(size))
    return splitting and splitting.least_seconds


def test_a_recording_is_split_when_that_finishes_it_sooner(cluster, empty):
    def ready(name):
        report_worker(empty, WorkerReport(name, "m", "ready", WorkerDetails()))

    ready("one")
    assert least_seconds(cluster, empty) == 3600
    assert least_seconds(cluster, empty, "cuda") == 480
    ready("other")
    assert least_seconds(cluster, empty) == 480
    assert least_seconds(cluster, empty, size=200_000) is None
    assert least_seconds(cluster, empty, split="never") is None

    insert_jobs(empty, 4, published_at="now()")
    assert least_seconds(cluster, empty) is None
    assert least_seconds(cluster, empty, priority="high") == 480
    assert least_seconds(cluster, empty, split="always") == 240
    sql(empty, "UPDATE jobs SET status = 'running', lease_expires_at = now(), steps_left = 1")
    assert least_seconds(cluster, empty) is None
