"""What holds an ingestion up is shown on it, and loses none of its work."""

import json
from types import SimpleNamespace

import pytest

from omnispool.errors import Code, OmnispoolError, TransientFault
from omnispool.store.ingestions import stage_failures
from omnispool.store.ingestions.records import find, spec_of
from omnispool_scheduler.ingestions.context import IngestionContext
from tests.support.cluster import eventually
from tests.support.prefixes import Prefix
from tests.support.production import ThrottledS3, open_folder

pytestmark = [pytest.mark.lengthy, pytest.mark.slow]


@pytest.fixture(scope="module")
def s3(service):
    """The only scheduler reaches S3 through this, and has the faults named in its folder."""
    with open_folder() as folder, service.without(service.main_scheduler):
        s3 = ThrottledS3(folder, service)
        s3.buckets = json.dumps({"*": s3.access})
        scheduler = service.scheduler(
            "tests.support.faulty_scheduler", buckets=s3.buckets, faults=s3.folder
        )
        with service.running(s3), service.running(scheduler):
            yield s3


@pytest.fixture
def prefix(service):
    prefix = Prefix(service)
    prefix.put({"a.wav": 300, "b.wav": 400})
    return prefix


def setback_of(service, ingestion):
    def shown():
        now = service.http.get(f"/v1/ingestions/{ingestion.id}").json()
        assert (now["status"], now["counts"]["failed"]) == ("running", 0), now
        return now.get("setback")

    return eventually(shown, 30)


def assert_completes(service, prefix, ingestion):
    ended = service.client.wait_for_ingestion(ingestion.id, 60)
    assert (ended.status, ended.counts.succeeded, ended.setback) == ("completed", 2, None)
    assert prefix.written("b.wav.txt") == "400 Hz\n"


@pytest.mark.parametrize("throttled", [["media"], ["outputs"], ["media", "own"]])
def test_a_listing_and_its_outputs_wait_out_a_slowdown(service, s3, prefix, throttled):
    with s3.throttling(*throttled):
        ingestion = prefix.start(formats=["txt"])
        assert "SlowDown" in setback_of(service, ingestion)["message"]
    assert_completes(service, prefix, ingestion)


def test_a_manifests_row_waits_out_a_slowdown(service, s3, prefix):
    rows = "".join(f"{prefix.source}{name}\n" for name in ("a.wav", "b.wav"))
    service.client.put_folder_file("lists", "calls.csv", f"uri\n{rows}".encode())
    manifest = service.client.list_folder("lists")[0] + "calls.csv"
    with s3.throttling("media"):
        ingestion = prefix.start(manifest=manifest, output=None)
        assert ".wav (503" in setback_of(service, ingestion)["message"]  # either may come first
    assert service.client.wait_for_ingestion(ingestion.id, 60).counts.succeeded == 2


def test_a_job_does_not_count_a_slowdown_as_an_attempt(service, s3, submit):
    worker = service.worker("private", buckets=s3.buckets, max_attempts=1)
    with service.running(worker):
        with s3.throttling("media"):
            job = submit(model="private")
            eventually(
                lambda: len(service.client.events(job.id)) >= 5 or service.client.get(job.id).ended
            )
        job = service.client.wait(job.id, 60)
    assert (job.status, job.attempts) == ("succeeded", 1)


@pytest.mark.parametrize(
    "function",
    [
        "start_items",
        "save_page",
        "settle_items",
    ],
)
def test_a_fault_of_ours_is_shown_and_then_fails_the_ingestion_for_a_retry(
    service, s3, prefix, function
):
    with s3.throttling(function):
        ingestion = prefix.start(formats=["txt"])
        assert setback_of(service, ingestion)["code"] == "internal_error"
        failed = service.client.wait_for_ingestion(ingestion.id, 60)
    assert (failed.status, failed.error.code) == ("failed", "internal_error")
    assert "KeyError" in failed.error.message
    assert "secret" not in failed.error.message
    service.client.retry_ingestion(ingestion.id)
    assert_completes(service, prefix, ingestion)


def test_a_fault_of_ours_does_not_end_an_ingestion_that_is_paused(service, s3, prefix):
    with s3.throttling("media"):
        ingestion = service.client.pause(prefix.start(formats=["txt"]).id)
    fault = OmnispoolError(Code.INTERNAL_ERROR, "A fault.")
    for _ in range(stage_failures.MOST_FAULTS_IN_A_ROW):
        stage_failures.record(service.database, ingestion.id, "collect", fault)
    assert service.client.resume(ingestion.id).status == "running"
    assert_completes(service, prefix, ingestion)


def test_a_stage_that_fails_is_put_off_for_ever_longer(cluster, prefix, monkeypatch):
    context = IngestionContext(
        cluster.database, cluster.objects, cluster.settings_with(retry_seconds=8)
    )
    with cluster.database.transaction() as connection:
        spec = spec_of(find(connection, prefix.run().id))
    clock, tried_at = SimpleNamespace(monotonic=lambda: second), []
    monkeypatch.setattr("omnispool_scheduler.ingestions.context.time", clock)

    def throttled(*_):
        tried_at.append(second)
        raise TransientFault(Code.STORAGE_ERROR, "SlowDown")

    for second in range(180):  # noqa: B007 (the clock reads it)
        context.run_stage(throttled, spec)
    assert tried_at == [0, 8, 24, 56, 116, 176]


def test_an_output_name_that_is_too_long_fails_before_any_job(service, s3):
    prefix = Prefix(service)
    name = "/".join(["n" * 200] * 4)
    prefix.put({f"{name}.wav": 300})
    ended = prefix.run(output=f"{prefix.output}{'o' * 200}/")
    (outcome,) = service.client.outcomes(ended.id)
    assert (outcome.error.code, outcome.job_id) == ("output_failed", None)
    assert "1024 bytes" in outcome.error.message
