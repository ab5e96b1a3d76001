"""One trace for a job, whatever befalls it. test_local_stack.py follows one into vLLM."""

from types import SimpleNamespace

import pytest

from tests.support.cluster import eventually
from tests.support.media import scale, tone, wav
from tests.support.prefixes import Prefix
from tests.support.scripted import script
from tests.support.traces import new_traceparent, otlp_receiver, paths_in

pytestmark = pytest.mark.lengthy

SUBMIT = "POST /v1/jobs"
STAGES = ("fetch", "decode", "engine_wait", "inference", "store")


@pytest.fixture(scope="module")
def traced(cluster):
    api, url = cluster.another_api()
    worker = cluster.worker("private", split="always", stretch_seconds=20)
    components = [api, worker, cluster.scheduler()]
    with otlp_receiver() as receiver, cluster.without(cluster.main_scheduler):
        for component in components:
            component.environment |= receiver.variables
        with cluster.running(*components):
            http = cluster.http_as(cluster.key, url)

            def post(path, body):
                trace_id, headers = new_traceparent()
                return trace_id, http.post(path, json=body, headers=headers).json()["id"]

            def submit(sound, **steps):
                inputs = [{"uri": cluster.put("traced.wav", wav(sound))}]
                return post("/v1/jobs", {"model": "private", "inputs": inputs, **script(**steps)})

            yield SimpleNamespace(receiver=receiver, worker=worker, post=post, submit=submit)


def named(traced, trace_id, name):
    return [span for span in traced.receiver.spans() if (span.trace, span.name) == (trace_id, name)]


def until_connected(traced, trace_id, *wanted):
    def is_whole():
        paths = set(paths_in(traced.receiver, trace_id))
        return None not in paths and paths >= set(wanted)

    eventually(is_whole, 20, f"a connected trace with {wanted}")


def test_a_job_that_fails_loses_its_worker_and_is_republished_has_one_trace(
    cluster, traced, tmp_path
):
    mended, released = tmp_path / "mended", tmp_path / "released"
    trace_id, job_id = traced.submit(tone(1), fail_until=str(mended), hold=(440, str(released)))
    eventually(lambda: named(traced, trace_id, "engine_wait"))
    with cluster.without(traced.worker):
        eventually(lambda: cluster.client.get(job_id).status == "queued")
        cluster.redis.flushall()
        released.touch()
    assert cluster.client.wait(job_id, 60).error.code == "engine_error"
    mended.touch()
    cluster.client.retry(job_id)
    assert cluster.client.wait(job_id, 60).status == "succeeded"

    stages = [f"{SUBMIT} > attempt > {name}" for name in STAGES]
    until_connected(traced, trace_id, f"{SUBMIT} > queue", *stages)
    attempts = named(traced, trace_id, "attempt")
    errors = [span.attributes.get("error.type") for span in attempts]
    assert errors == ["worker_lost", *["engine_error"] * 4, None]
    assert {span.attributes["omnispool.job_id"] for span in attempts} == {job_id}
    assert [span.service for span in attempts[:2]] == ["omnispool-scheduler", "omnispool-worker"]


def test_the_steps_of_a_split_job_are_in_its_trace(cluster, traced):
    trace_id, job_id = traced.submit(scale(20)[0], each_tone=True)
    assert cluster.client.wait(job_id, 60).status == "succeeded"
    steps = {event.step for event in cluster.client.events(job_id)}
    assert len(steps) > 2

    def traced_steps():
        return {
            span.attributes.get("omnispool.step") for span in named(traced, trace_id, "attempt")
        }

    eventually(lambda: traced_steps() == steps, 20)
    until_connected(traced, trace_id, f"{SUBMIT} > attempt > inference")


def test_each_job_of_an_ingestion_has_a_trace_that_is_linked_to_the_callers(cluster, traced):
    prefix = Prefix(cluster)
    prefix.put({"a.wav": 400, "b.wav": 500})
    job = {"model": "private", **script()}
    trace_id, ingestion_id = traced.post("/v1/ingestions", {"source": prefix.source, "job": job})
    cluster.client.wait_for_ingestion(ingestion_id, 60)
    linked = {span.trace for span in traced.receiver.spans() if span.links == [trace_id]}
    assert len(linked) == 2
    eventually(lambda: all(named(traced, each, "attempt") for each in linked), 20)
