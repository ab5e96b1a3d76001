"""The whole way, as a user goes it: `omnispool up`, real vLLM and whisper-tiny."""

import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import boto3
import httpx
import numpy as np
import openai
import psutil
import psycopg
import pytest

from benchmarks.corpus import word_error_rate
from omnispool import Client
from omnispool.runtime.processes import is_alive
from omnispool_cli.stack.environment import aws_variables
from omnispool_cli.stack.folder import DataFolder
from omnispool_cli.stack.service_components import OMNISPOOL
from tests.support.batches import TRANSCRIPTIONS, bodies_of, data_url, ended, line, start_batch
from tests.support.cluster import ROOT, eventually
from tests.support.docs import examples
from tests.support.media import (
    SAMPLE,
    SHARED,
    film,
    needs_recordings,
    noise,
    silence,
    speech,
    tone,
    wav,
)
from tests.support.traces import new_traceparent, otlp_receiver, paths_in

pytestmark = pytest.mark.engine

SAID = (
    "Good morning. This recording went through the queue, and came back as text. "
    "Send your own sound or video in the same way."
)


def errors(text, times=1):
    return word_error_rate([" ".join([SAID] * times)], [text])


def alive(processes):
    return list(filter(is_alive, processes))


def environment_without_a_stack():
    return {k: v for k, v in os.environ.items() if not k.startswith(("OMNISPOOL_", "AWS_"))}


@pytest.fixture(scope="module")
def started_stacks(cluster):
    """Each has the cluster's S3 server as its user's own, and sends its traces to `receiver`."""
    cluster.objects.create_bucket("users-own")
    with otlp_receiver() as receiver, ExitStack() as cleanup:
        variables = aws_variables(cluster.folder.load()) | receiver.variables
        yield SimpleNamespace(cleanup=cleanup, latest=None, receiver=receiver, variables=variables)


@pytest.fixture
def stack(started_stacks):
    """Tests share one stack. If a test has stopped it, the next gets another."""
    if not (started_stacks.latest and is_alive(started_stacks.latest.up)):
        started_stacks.latest = started_stacks.cleanup.enter_context(
            running_stack(started_stacks.variables)
        )
    return started_stacks.latest


@contextmanager
def running_stack(users_variables):
    environment = environment_without_a_stack() | users_variables
    with tempfile.TemporaryDirectory() as path:
        command = [*OMNISPOOL, "up", "--data-dir", path, "--model", "whisper-tiny"]
        command += ["--source", "s3://users-own/calls/", "--host", "127.0.0.1"]
        up = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        try:
            assert "is ready at http://127.0.0.1:" in up.stdout.readline()
            variables = DataFolder(Path(path)).environment(with_aws=True)
            client = Client(variables["OMNISPOOL_URL"], variables["OMNISPOOL_API_KEY"])

            def submit(data, **fields):
                (file := Path(path, "input")).write_bytes(data)
                return client.submit(file, **fields)

            def sql(query, *parameters):
                with psycopg.connect(variables["OMNISPOOL_DATABASE_URL"]) as connection:
                    return connection.execute(query, parameters).fetchone()

            yield SimpleNamespace(
                up=psutil.Process(up.pid),
                data_dir=path,
                variables=variables,
                worker_log=lambda: Path(path, "logs/worker-1.log").read_text(),
                client=client,
                submit=submit,
                run=lambda data, **fields: client.wait(submit(data, **fields).id, 300).result,
                sql=sql,
                worker=lambda: sql("SELECT details FROM workers ORDER BY seen_at DESC")[0],
            )
        finally:
            up.terminate()
            up.communicate(timeout=120)


def test_the_words_the_row_and_the_objects(stack):
    job = stack.client.wait(stack.client.submit(SAMPLE).id, 300)
    result = job.result
    assert errors(result.text) < 10
    assert (result.language, result.model, result.warnings) == ("en", "whisper-tiny", [])
    assert result.usage.engine_requests == 1, "the language needs no pass of its own"
    row = stack.sql("SELECT status, attempts, result->>'text' FROM jobs WHERE id = %s", job.id)
    assert row == ("succeeded", 1, result.text)
    s3 = boto3.Session().client(
        "s3",
        endpoint_url=stack.variables["AWS_ENDPOINT_URL"],
        aws_access_key_id=stack.variables["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=stack.variables["AWS_SECRET_ACCESS_KEY"],
    )
    stored = {
        name: s3.get_object(Bucket="omnispool", Key=uri.split("/", 3)[3])["Body"].read()
        for name, uri in (result.artifacts | {"input": job.inputs[0].uri}).items()
    }
    assert stored["input"] == SAMPLE.read_bytes()
    assert stored["txt"].decode() == f"{result.text}\n"
    assert json.loads(stored["json"]) == result.model_dump(mode="json")


def test_the_users_own_bucket_is_read_and_written_and_an_event_starts_a_job(stack, cluster):
    client, source = stack.client, "s3://users-own/calls/"
    for name in ("early.ogg", "día 2.ogg"):
        cluster.s3.put_object(Bucket="users-own", Key=f"calls/{name}", Body=SAMPLE.read_bytes())
    request = {"output": f"{source}out/", "formats": ["txt"]}
    listed = client.ingest(source, include=["early.*"], **request)
    watch = client.ingest(source, watch=True, listing_interval=0, **request)
    created = {"bucket": {"name": "users-own"}, "object": {"key": "calls/d%C3%ADa+2.ogg"}}
    client.post_events(watch.id, {"Records": [{"eventName": "ObjectCreated:Put", "s3": created}]})
    assert client.wait_for_ingestion(listed.id, 300).counts.succeeded == 1
    eventually(lambda: client.ingestion(watch.id).counts.succeeded, 300)
    client.cancel_ingestion(watch.id)
    for name in ("early.ogg", "día 2.ogg"):
        assert errors(cluster.read(f"{source}out/{name}.txt").decode()) < 10
    (job,) = client.jobs(ingestion=watch.id)
    assert cluster.own_keys(f"results/{job.id}/") == [], "the service's own files stay local"
    assert not [name for name in DataFolder(Path(stack.data_dir)).environment() if "AWS" in name]


def test_a_trace_goes_from_the_caller_into_vllm(stack, started_stacks):
    trace_id, headers = new_traceparent()
    headers["Authorization"] = f"Bearer {stack.variables['OMNISPOOL_API_KEY']}"
    url = f"{stack.variables['OMNISPOOL_URL']}/v1/jobs"
    httpx.post(url, headers=headers, files={"file": SAMPLE.read_bytes()}).raise_for_status()
    deepest = "POST /v1/jobs > attempt > llm_request"
    eventually(lambda: deepest in paths_in(started_stacks.receiver, trace_id), 300)
    eventually(lambda: None not in paths_in(started_stacks.receiver, trace_id), 10)


def test_the_openai_package_runs_a_batch_of_transcriptions(stack):
    url, key = stack.variables["OMNISPOOL_URL"], stack.variables["OMNISPOOL_API_KEY"]
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=key)
    urls = {"inline": data_url(SAMPLE.read_bytes()), "stored": stack.client.upload(SAMPLE).uri}
    lines = [line(name, TRANSCRIPTIONS, model="whisper-1", file_url=urls[name]) for name in urls]
    bodies = bodies_of(client, ended(client, start_batch(client, TRANSCRIPTIONS, lines), 300))
    assert [errors(bodies[name]["text"]) < 10 for name in urls] == [True, True]


def test_the_patches_are_logged_and_take_effect(stack):
    log = stack.worker_log()
    assert "Applied the patch encoder_order" in log
    assert "Applied the patch bulk_logprobs" in log
    if stack.worker()["device"] == "cpu" and platform.machine() == "x86_64":
        assert "Applied the patch whisper_cpu" in log
        assert "Whisper's encoder runs in int8" in log


def test_the_tutorials_commands_work(stack, tmp_path):
    blocks = examples("quickstart.md", "sh", "A first transcript")
    commands = "".join(blocks).replace("/tmp/tutorial", str(tmp_path))
    environment = environment_without_a_stack() | {"OMNISPOOL_DATA_DIR": stack.data_dir}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    printed = subprocess.check_output(["sh", "-ec", commands], cwd=ROOT, env=environment, text=True)
    assert printed.startswith("Good morning")
    assert '"status":"succeeded"' in printed
    assert errors((tmp_path / "transcripts/again.ogg.txt").read_text()) < 10


def test_jobs_share_batches(stack):
    jobs = [stack.client.submit(SAMPLE) for _ in range(8)]
    assert all(errors(stack.client.wait(job.id, 300).result.text) < 10 for job in jobs)
    eventually(lambda: stack.worker()["largest_batch"] >= 4, 10)


def test_a_long_videos_sound_keeps_its_words_and_times(stack):
    pauses = [40, 3, 25, 4, 60, 5]
    sound = np.concatenate([part for pause in pauses for part in (silence(pause), speech())])
    length = len(speech()) / 16_000
    starts = np.cumsum(pauses) + length * np.arange(len(pauses))
    result = stack.run(film(1, sound))
    assert errors(result.text, len(pauses)) < 10
    assert result.usage.audio_seconds < sum(pauses), "the pauses cost no inference"
    for start in starts:
        inside = [s for s in result.segments if start - 1 < s.start and s.end < start + length + 1]
        assert inside[0].start == pytest.approx(start, abs=1)
        assert inside[-1].end == pytest.approx(start + length, abs=1)
        assert errors(" ".join(segment.text for segment in inside)) < 25


@pytest.mark.parametrize("sound", [silence, noise, tone])
def test_no_voice_gives_no_text_and_costs_no_inference(stack, sound):
    result = stack.run(wav(sound(600)))
    assert (result.text, result.warnings[0].code, result.usage.engine_requests) == (
        "",
        "no_speech",
        0,
    )


def test_split_channels_say_who_spoke(stack):
    sides = [np.concatenate([silence(8), speech()]), np.concatenate([speech(), silence(8)])]
    result = stack.run(wav(np.stack(sides, axis=1)), channels="split")
    assert {(segment.channel, segment.start > 7.9) for segment in result.segments} == {
        (1, False),
        (0, True),
    }
    assert [line[:12] for line in result.text.splitlines()] == ["[channel 1] ", "[channel 0] "]


def test_a_hint_changes_a_spelling_and_loses_no_words(stack):
    result = stack.run(SAMPLE.read_bytes(), hint="The Kew. It went through the Kew. Kew, Kew.")
    assert ("Kew" in result.text, result.language) == (True, "en")
    assert errors(result.text) < 15


def test_output_that_is_cut_off_is_flagged(stack):
    result = stack.run(SAMPLE.read_bytes(), max_tokens=6, language="en")
    assert "output_cut_off" in [warning.code for warning in result.warnings]


@needs_recordings
def test_each_real_clip_gets_its_language_and_can_be_translated(stack):
    rows = [
        line.split("\t")
        for line in (SHARED / "multilingual/references.tsv").read_text().splitlines()[1:]
    ]
    jobs = [stack.client.submit(SHARED / "multilingual" / row[0]) for row in rows]
    assert [stack.client.wait(job.id, 300).result.language for job in jobs] == [
        row[1] for row in rows
    ]
    english = stack.run((SHARED / "multilingual/fleurs-de-001.ogg").read_bytes(), task="translate")
    assert english.language == "de"
    assert {"the", "a"} & set(english.text.lower().split()), english.text


@needs_recordings
def test_a_real_videos_sentence(stack):
    caption = (
        "This is the optical and science segment of the Webb space telescope in one of the "
        "largest clean rooms in the world at NASA's Goddard Space Flight Center in "
        "Greenbelt, Maryland."
    )
    assert (
        word_error_rate([caption], [stack.run((SHARED / "video/nasa_13013.mp4").read_bytes()).text])
        < 15
    )


@pytest.mark.slow
def test_killing_the_engine_core_in_a_batch_loses_no_job_and_leaves_no_process(stack):
    engine = [
        p
        for p in psutil.Process(stack.worker()["pid"]).children(recursive=True)
        if "VLLM" in p.name()
    ]
    restarts = stack.worker()["restarts"]
    (core,) = [process for process in engine if "EngineCor" in process.name()]
    jobs = [stack.client.submit(SAMPLE) for _ in range(12)]
    eventually(lambda: stack.sql("SELECT count(*) FROM jobs WHERE status = 'running'")[0] >= 6)
    core.kill()
    jobs = [stack.client.wait(job.id, 500) for job in jobs]
    assert {(job.status, job.attempts) for job in jobs} == {("succeeded", 1)}
    assert all(errors(job.result.text) < 10 for job in jobs)
    assert any(event.type == "requeued" for job in jobs for event in stack.client.events(job.id))
    assert alive(engine) == []
    assert stack.worker()["restarts"] == restarts + 1


def test_a_killed_worker_takes_its_engine_along_and_stopping_leaves_nothing(stack):
    worker = psutil.Process(stack.worker()["pid"])
    helpers = worker.children(recursive=True)
    assert any("VLLM" in process.name() for process in helpers)
    worker.kill()
    eventually(lambda: not alive(helpers), 20)
    eventually(lambda: stack.worker()["pid"] != worker.pid, what="a new worker")
    everything = stack.up.children(recursive=True)
    stack.up.send_signal(signal.SIGINT)
    eventually(lambda: not alive([stack.up]), 90)
    assert alive(everything) == []
