import json

import pytest

from tests.support.cluster import eventually
from tests.support.forked_workers import forked
from tests.support.media import speech, wav
from tests.support.web import web_server

MARKER = "zebra7private"


@pytest.mark.lengthy
def test_a_failure_is_logged_by_its_code_and_stage_and_never_by_its_message(
    cluster, worker, submit
):
    with worker(max_attempts=1) as component, web_server(lambda _: (503, {}, b"")) as server:
        uris = [cluster.put(f"{MARKER}.wav", b"text" * 99), f"s3://media/no/{MARKER}"]
        jobs = [cluster.client.submit(uri, model="private") for uri in uris]
        jobs.append(cluster.client.submit(f"{server.url}/{MARKER}", model="private"))
        jobs.append(submit(steps={"raise": MARKER}, model="private"))
        errors = [cluster.client.wait(job.id, 60).error for job in jobs]
    assert [MARKER in error.message for error in errors] == [True, True, True, False]
    log = component.log.read_text()
    assert MARKER not in log
    assert "ValueError" in log
    lines = [json.loads(line) for line in log.splitlines() if '"code"' in line]
    logged = {line["job_id"]: (line["code"], line["stage"]) for line in lines}
    assert [logged[job.id] for job in jobs] == list(
        zip(
            [error.code for error in errors], ["decode", "fetch", "fetch", "inference"], strict=True
        )
    )


@pytest.mark.engine
@pytest.mark.slow
def test_an_engine_logs_its_start_in_full_and_its_death_without_its_requests(cluster, tmp_path):
    (catalogue := tmp_path / "models.toml").write_text(
        '[models.whisper-tiny.engine]\nworker_extension_cls = "tests.support.dying_core.Extension"'
    )
    component = cluster.worker("whisper-tiny", None, catalogue=catalogue, lease_seconds=120)
    component.environment["SECRET"] = MARKER
    with cluster.running(forked(component)):
        job = cluster.client.submit(cluster.put("dies.wav", wav(speech())), model="whisper-tiny")
        eventually(lambda: "the engine died" in component.log.read_text(), 120)
        cluster.client.cancel(job.id)
    log = component.log.read_text()
    assert "Applied the patch encoder_order" in log
    assert "Dumping scheduler output for model execution: [withheld]" in log
    assert "ZeroDivisionError" in log
    assert MARKER not in log
