import json
import os
import subprocess
import sys

import numpy as np
import pytest

from omnispool.errors import SetupError
from omnispool.schemas.requests import JobOptions
from omnispool_cli.connection import connect
from omnispool_cli.stack.lifecycle import parse_model_arguments
from omnispool_cli.stack.service_components import OMNISPOOL
from tests.support.cluster import eventually
from tests.support.media import scale, tone, wav
from tests.support.scripted import script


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
    refused = omnispool("submit", path, "--model", "scriptd", status=1).stderr
    assert "Did you mean 'scripted'" in refused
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


TOOL = {"name": "f", "description": "Does it.", "parameters": {}}
# None of these is the option's default, so a flag that is dropped shows.
EVERY_OPTION = {
    "task": (["--task=ask"], "ask"),
    "model": (["--model=qwen2-audio-7b"], "qwen2-audio-7b"),
    "language": (["--language=pt"], "pt"),
    "hint": (["--hint=Kew"], "Kew"),
    "start": (["--start=1.5"], 1.5),
    "end": (["--end=90"], 90),
    "audio_track": (["--audio-track=1"], 1),
    "channels": (["--channels=mix"], "mix"),  # `ask` takes no other; the next test has `split`
    "voice_detection": (["--no-voice-detection"], False),
    "segment_details": (["--segment-details"], True),
    "prompt": (["--prompt=Why?"], "Why?"),
    "system": (["--system=Be brief."], "Be brief."),
    "json_schema": (['--json-schema={"type": "object"}'], {"type": "object"}),
    "max_tokens": (["--max-tokens=9"], 9),
    "temperature": (["--temperature=0.5"], 0.5),
    "top_p": (["--top-p=0.5"], 0.5),
    "frequency_penalty": (["--frequency-penalty=-1"], -1),
    "presence_penalty": (["--presence-penalty=1"], 1),
    "seed": (["--seed=0"], 0),
    "stop": (["--stop=a,b", "--stop=c"], ["a,b", "c"]),
    "n": (["--n=2"], 2),
    "beams": (["--beams=1"], 1),
    "logprobs": (["--logprobs"], True),
    "top_logprobs": (["--top-logprobs=3"], 3),
    "tools": (
        ['--tools=[{"name": "f"}]'],
        [{"name": "f", "description": None, "parameters": None}],
    ),
    "tool_choice": (["--tool-choice=none"], "none"),
    "priority": (["--priority=high"], "high"),
    "timeout": (["--timeout=7"], 7),
    "metadata": (['--metadata={"a": 1}'], {"a": 1}),
    "webhook_url": (["--webhook-url=http://127.0.0.1:9"], "http://127.0.0.1:9"),
}
QUESTION = {"name": "why", "prompt": "Why?", "model": "scripted-text"}
# These do not go with `ask`.
TRANSCRIPT_OPTIONS = {
    "languages": (["--languages=en", "--languages=es"], ["en", "es"]),
    "replacements": (['--replacements={"Faddy": "Fatty"}'], {"Faddy": "Fatty"}),
    "words": (["--words"], True),
    "speakers": (["--speakers"], True),
    "min_speakers": (["--min-speakers=2"], 2),
    "max_speakers": (["--max-speakers=3"], 3),
    "speaker_names": (["--speaker-names=King, Ada", "--speaker-names=Bo"], ["King, Ada", "Bo"]),
    "redact": (["--redact=name", "--redact=number"], ["name", "number"]),
    "redact_audio": (["--redact-audio"], True),
    "keep_upload": (["--keep-upload"], True),
    "identify": (["--identify"], True),
    "script": (["--script=One two."], "One two."),
    "shots": (["--shots"], True),
    "screen_text": (["--screen-text"], True),
    "questions": ([f"--questions={json.dumps([QUESTION])}"], [QUESTION]),
}
EVERY_FLAG = [flag for flags, _ in EVERY_OPTION.values() for flag in flags]
EVERY_VALUE = {name: value for name, (_, value) in EVERY_OPTION.items()}


def start_ingestion(cluster, *flags):
    made = json.loads(omnispool("ingest", "s3://media/none/", "--no-wait", "--json", *flags).stdout)
    cluster.client.wait_for_ingestion(made["id"], 60)
    # Its receiver does not exist, and would be tried throughout later tests.
    cluster.sql("DELETE FROM webhook_deliveries WHERE url = :url", url=EVERY_VALUE["webhook_url"])
    return made


def test_the_table_above_has_every_job_option():
    tested_alone = {"messages", "embed"}  # each needs a model of its own kind
    assert {*EVERY_OPTION, *TRANSCRIPT_OPTIONS, *tested_alone} == set(JobOptions.model_fields)


@pytest.mark.lengthy
def test_messages_take_the_place_of_a_prompt(with_text_model):
    transcript = with_text_model.client.submit(wav(tone(1, 700)), **script())
    with_text_model.client.wait(transcript.id, 60)
    turns = [("user", "Hello."), ("assistant", "Yes?"), ("user", "Which tone?")]
    messages = json.dumps([{"role": role, "content": text} for role, text in turns])
    flags = ["--model=scripted-text", f"--messages={messages}"]
    echoed = omnispool("submit", f"job://{transcript.id}", *flags).stdout
    assert echoed.startswith("Hello.<|end|>Yes?<|end|>This is the transcript")
    assert echoed.endswith("700 Hz\n\nWhich tone?<|end|>\n")


@pytest.mark.lengthy
def test_submit_takes_every_job_option(cluster, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav(tone(1)))
    job = json.loads(omnispool("submit", path, "--no-wait", "--json", *EVERY_FLAG).stdout)
    cluster.client.delete(job["id"])
    assert {name: job[name] for name in EVERY_OPTION} == EVERY_VALUE


@pytest.mark.lengthy
def test_speakers_and_the_layout_of_subtitles_have_flags(service, tmp_path):
    flags = [flag for flags, _ in TRANSCRIPT_OPTIONS.values() for flag in flags]
    made = start_ingestion(service, *flags, "--format=rttm", "--max-lines=1", "--no-labels")
    assert all(made["job"][name] == value for name, (_, value) in TRANSCRIPT_OPTIONS.items())
    assert made["subtitles"] == {"max_line_width": 42, "max_lines": 1, "labels": False}
    (path := tmp_path / "a.wav").write_bytes(wav(tone(1)))
    said = '--hint={"say": "One two three four"}'
    shown = omnispool(
        "submit", path, said, "--no-voice-detection", "--format=srt", "--max-line-width=10"
    )
    assert "One two\nthree four\n" in shown.stdout


@pytest.mark.lengthy
def test_an_ingestion_takes_every_job_option_and_keeps_the_webhook_for_itself(cluster):
    made = start_ingestion(cluster, *EVERY_FLAG)
    assert JobOptions(**made["job"]).model_dump(include=set(EVERY_OPTION)) == EVERY_VALUE | {
        "webhook_url": None
    }
    assert made["webhook_url"] == EVERY_VALUE["webhook_url"]


@pytest.mark.lengthy
@pytest.mark.parametrize(("flags", "priority"), [([], "low"), (["--priority=normal"], "normal")])
def test_an_ingestion_runs_at_low_priority_unless_one_is_given(cluster, flags, priority):
    job = JobOptions(**start_ingestion(cluster, "--channels=split", *flags)["job"])
    assert (job.priority, job.channels) == (priority, "split")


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


@pytest.mark.lengthy
def test_the_api_scheduler_and_client_need_no_engine_library():
    program = (
        "import sys, omnispool_api.app, omnispool_scheduler.main, omnispool_cli.main, "
        "omnispool_cli.stack.lifecycle; omnispool_cli.main.build_app(); "
        "print(sorted({'torch', 'vllm', 'av', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.lengthy
@pytest.mark.slow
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


@pytest.mark.lengthy
@pytest.mark.parametrize("channels", ["mix", "split"])
def test_submit_prints_text_as_it_comes_and_the_same_as_the_result(service, tmp_path, channels):
    sound = np.stack([scale(24)[0], scale(24, first=3005)[0]], axis=1)
    (path := tmp_path / "call.wav").write_bytes(wav(sound if channels == "split" else sound[:, 0]))
    hint = script(each_tone=True, hold=[1230, str(gate := tmp_path / "gate")])["hint"]
    flags = ["--no-voice-detection", f"--hint={hint}", f"--channels={channels}"]
    with subprocess.Popen([*OMNISPOOL, "submit", path, *flags], stdout=subprocess.PIPE) as command:
        try:
            printed = command.stdout.read(7)
            job = next(service.client.jobs())
            assert job.status == "running"
        finally:
            gate.touch()
        printed += command.stdout.read()
    assert command.returncode == 0
    assert printed.decode() == service.client.result(job.id)


@pytest.mark.lengthy
def test_submit_prints_the_text_again_if_the_object_was_replaced(service, tmp_path):
    uri, gate = service.put("replaced.wav", wav(scale(24)[0])), tmp_path / "gate"
    # The engine dies at the held window, and the job's next attempt reads the new object.
    hint = script(each_tone=True, hold=[1230, str(gate)], crash_if=str(fuse := tmp_path / "fuse"))
    command = [*OMNISPOOL, "submit", uri, "--no-voice-detection", f"--hint={hint['hint']}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as running:
        try:
            running.stdout.read(7)
            service.put("replaced.wav", wav((other := scale(24, first=2000))[0]))
            fuse.touch()
        finally:
            gate.touch()
        last_line = running.stdout.read().decode().splitlines()[-1]
    assert running.returncode == 0
    assert last_line == other[1]


@pytest.mark.lengthy
def test_search_takes_a_quoted_argument_for_a_phrase(service, submit):
    job = service.client.wait(submit(steps={"say": "Quinces ripen late."}).id, 60)
    (hit,) = json.loads(omnispool("search", "quinces ripen", "late", "--json").stdout)
    assert (hit["job"], hit["text"]) == (job.id, "Quinces ripen late.")
    assert "No transcript has that" in omnispool("search", "ripen quinces").stderr


@pytest.mark.lengthy
def test_a_deleted_job_is_gone_and_still_in_the_usage(service):
    client = service.client_of("billed")
    job = client.wait(client.submit(wav(tone(2)), **script()).id, 60)
    omnispool("delete", job.id)
    assert list(client.jobs()) == []
    (row,) = json.loads(omnispool("usage", "--owner", "billed", "--json").stdout)
    assert (row["jobs"], row["media_seconds"]) == (1, 2)
    assert "billed" in omnispool("usage", "--from", row["day"]).stdout


@pytest.mark.lengthy
def test_the_command_makes_and_changes_each_kind_of_key(cluster):
    def rights(*arguments):
        key = json.loads(omnispool("keys", *arguments, "--json").stdout)
        shown = ("sources", "outputs", "max_priority", "metrics", "scope")
        return key["id"], tuple(key[name] for name in shown)

    key_id, plain = rights("create", "plain")
    assert plain == ([], None, "normal", False, None)
    assert rights("create", "page", "--scope", "upload")[1][-1] == "upload"
    changes = ["--source", "s3://media/a", "--no-outputs", "--max-priority", "low", "--metrics"]
    assert rights("update", key_id, *changes)[1] == (["s3://media/a/"], [], "low", True, None)
    reset = ["--reset", "sources", "--no-metrics"]
    assert rights("update", key_id, *reset)[1] == ([], [], "low", False, None)


@pytest.mark.lengthy
def test_an_admin_lists_and_erases_an_owners_work(cluster):
    client = cluster.client_of(owner := "leaving customer")
    job, ingestion = client.submit(b"sound", model="unhosted"), client.ingest("s3://media/none/")
    assert [
        each["id"] for each in json.loads(omnispool("jobs", "--owner", owner, "--json").stdout)
    ] == [job.id]
    omnispool("delete", job.id, "--owner", owner, status=1)
    omnispool("delete", ingestion.id)
    assert (list(client.ingestions()), len(list(client.jobs()))) == ([], 1)
    omnispool("delete", "--owner", owner)
    eventually(lambda: not list(cluster.client.keys(owner)))
    assert list(cluster.client.jobs(owner=owner)) == []


@pytest.mark.lengthy
def test_env_gives_the_model_file_and_can_leave_aws_alone(cluster):
    variables = json.loads(omnispool("env", "--json", "--no-aws").stdout)
    assert variables["OMNISPOOL_CATALOGUE"].endswith("tests/support/catalogue.toml")
    assert not [name for name in variables if name.startswith("AWS_")]
    assert "export AWS_ENDPOINT_URL=" in omnispool("env").stdout


@pytest.mark.engine
@pytest.mark.slow
def test_what_fetch_models_has_fetched_is_found_with_no_hub(cluster, monkeypatch):
    fetched = omnispool("fetch-models", "whisper-tiny").stdout
    names = [line.split()[0].rstrip(":") for line in fetched.splitlines()]
    assert {"whisper-tiny", "pyannote-segmentation-3", "bert-base-ner", "servers"} <= set(names)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert omnispool("fetch-models", "whisper-tiny").stdout == fetched


def test_naming_the_data_folder_does_not_swap_a_customers_key_for_the_admins(cluster, monkeypatch):
    monkeypatch.setenv("OMNISPOOL_API_KEY", cluster.new_key("customer")[0])
    assert connect(cluster.folder.path).submit(b"sound", model="unhosted").owner == "customer"
    monkeypatch.setenv("OMNISPOOL_URL", "http://127.0.0.1:9")  # so the key is another service's
    assert connect(cluster.folder.path).submit(b"sound", model="unhosted").owner == "local"


def test_the_help_lists_the_commands_without_importing_them():
    command = [sys.executable, "-X", "importtime", "-m", "omnispool_cli", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "check-model" in shown.stdout
    assert "omnispool_cli.main" in shown.stderr
    assert "pydantic" not in shown.stderr
