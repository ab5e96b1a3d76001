import json
import os
import subprocess
import sys

import pytest

from omnispool.errors import SetupError
from omnispool_cli.stack.lifecycle import parse_model_arguments
from omnispool_cli.stack.service_components import OMNISPOOL
from tests.support.media import tone, wav


def omnispool(*arguments, status=0):
    """With none of the stack's variables, so that the command has to find it."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("OMNISPOOL_", "AWS_"))}
    environment["XDG_DATA_HOME"] = environment["XDG_STATE_HOME"]
    outcome = subprocess.run(
        [*OMNISPOOL, *map(str, arguments)], capture_output=True, text=True, env=environment
    )
    assert outcome.returncode == status, outcome.stderr
    return outcome


@pytest.mark.lengthy
def test_submit_then_list_then_fetch(service, tmp_path):
    (path := tmp_path / "[red]a.wav").write_bytes(wav(tone(1, 700)))
    assert omnispool("submit", path, "--no-voice-detection").stdout == "700 Hz\n"
    (job,) = json.loads(omnispool("jobs", "--json", "--limit", 1).stdout)
    assert "[red]a.wav" in omnispool("jobs").stdout
    assert omnispool("result", job["id"], "--format", "vtt").stdout.startswith("WEBVTT")


@pytest.mark.lengthy
def test_a_failure_is_one_line_and_exit_1(service, tmp_path):
    (path := tmp_path / "notes.mp3").write_text("no sound here")
    assert "(not_media)" in omnispool("submit", path, status=1).stderr
    refused = omnispool("submit", path, "--model", "whisper-bass", status=1).stderr
    assert "Did you mean 'whisper-base'" in refused
    assert len(refused.splitlines()) == 1


@pytest.mark.lengthy
def test_keys_are_made_listed_and_revoked(cluster):
    made = json.loads(omnispool("keys", "create", "team", "--json").stdout)
    assert cluster.http_as(made["key"]).get("/v1/jobs").status_code == 200
    listing = omnispool("keys", "list").stdout
    assert made["id"] in listing
    assert made["key"] not in listing
    omnispool("keys", "revoke", made["id"])
    assert cluster.http_as(made["key"]).get("/v1/jobs").status_code == 401


@pytest.mark.lengthy
def test_an_ingestion_takes_every_job_option_and_keeps_the_webhook_for_itself(cluster):
    options = ["--audio-track=1", "--temperature=0.5", "--webhook-url=http://127.0.0.1:9/"]
    command = ["ingest", "s3://media/none/", "--model=unhosted", "--no-wait", "--json"]
    with cluster.without(cluster.main_scheduler):
        made = json.loads(omnispool(*command, *options).stdout)
        cluster.sql("DELETE FROM ingestions WHERE id = :id", id=made["id"])
    assert (made["job"]["audio_track"], made["job"]["temperature"]) == (1, 0.5)
    assert (made["webhook_url"], made["job"].get("webhook_url")) == ("http://127.0.0.1:9/", None)


def test_env_is_shell(cluster):
    lines = omnispool("env").stdout + 'echo "$OMNISPOOL_URL $OMNISPOOL_API_KEY"'
    assert subprocess.check_output(["sh", "-c", lines], env={}, text=True).split() == [
        cluster.url,
        cluster.key,
    ]


def test_gpus_are_given_to_workers():
    assert parse_model_arguments(["a", "b@0,1", "c@2+3"]) == [
        ("a", None),
        ("b", "0"),
        ("b", "1"),
        ("c", "2,3"),
    ]
    with pytest.raises(SetupError):
        parse_model_arguments(["a@gpu"])


def test_the_api_scheduler_and_client_need_no_engine_library():
    program = (
        "import sys, omnispool_api.app, omnispool_scheduler.main, omnispool_cli.main, "
        "omnispool_cli.stack.lifecycle; "
        "print(sorted({'torch', 'vllm', 'av', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.lengthy
def test_doctor_finds_the_services_and_a_worker_stops_on_what_it_fails(cluster):
    findings = json.loads(omnispool("doctor", "--model", "whisper-tiny", "--json").stdout)
    levels = {finding["subject"]: finding["level"] for finding in findings}
    assert [levels[name] for name in ("vllm", "Postgres", "Redis", "S3")] == ["ok"] * 4

    def run(*command):
        environment = os.environ | {"OMNISPOOL_S3_BUCKET": "no such bucket"}
        return subprocess.run(
            [*OMNISPOOL, *command], capture_output=True, text=True, env=environment
        )

    doctor, worker = run("doctor"), run("worker", "--model", "whisper-tiny")
    assert (doctor.returncode, worker.returncode) == (1, 1)
    assert "Check that OMNISPOOL_S3_BUCKET exists" in doctor.stdout
    assert "Check that OMNISPOOL_S3_BUCKET exists" in worker.stderr.splitlines()[-1]
