import csv
import gzip
import io
import json
import signal
import subprocess
from functools import partial

import pytest

from omnispool import Client
from omnispool.errors import Refusal
from omnispool_cli.stack.service_components import OMNISPOOL
from tests.cli.test_commands import omnispool
from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.prefixes import Prefix
from tests.support.scripted import script
from tests.support.web import web_server


@pytest.fixture
def prefix(service):
    return Prefix(service)


def counts(ingestion):
    return {name: count for name, count in ingestion.counts if count}


@pytest.mark.lengthy
def test_a_prefix_becomes_results_and_a_second_run_does_only_what_is_due(service, prefix):
    good = {"a.wav": 300, "a.mp3": 400, "sub/b +%23#?.WAV": 500, "通話\u2028.ogg": 600}
    prefix.put(good | {"broken.wav": b"junk", "empty.wav": b"", "notes.txt": b"x"})
    with web_server() as receiver:
        first = prefix.run(formats=["txt", "srt"], webhook_url=receiver.url)
        told = json.loads(eventually(lambda: receiver.received)[0].body)
    assert (first.status, counts(first)) == (
        "completed",
        {"succeeded": 4, "failed": 2, "skipped": 2},
    )
    assert first.skipped_because == {"not_matched": 1, "own_output": 1}
    assert (told["type"], told["data"]["counts"]) == ("ingestion.completed", dict(first.counts))
    assert {name: prefix.written(f"{name}.txt") for name in good} == {
        n: f"{h} Hz\n" for n, h in good.items()
    }
    summary = json.loads(prefix.written("_summary.json"))
    assert (summary["status"], summary["counts"]) == ("completed", dict(first.counts))
    assert [failure["error"]["code"] for failure in summary["failures"]] == [
        "not_media",
        "empty_file",
    ]
    assert {job.priority for job in service.client.jobs(ingestion=first.id)} == {"low"}

    prefix.put({"a.wav": 700, "new.wav": 800, "broken.wav": 900})
    dry = prefix.run(formats=["txt", "srt"], dry_run=True)
    assert (dry.chosen.objects, dry.chosen.bytes) == (4, 3 * len(wav(tone(1))))
    assert list(service.client.jobs(ingestion=dry.id)) == []
    second = prefix.run(formats=["srt", "txt"])
    assert (
        second.counts.succeeded,
        second.counts.failed,
        second.skipped_because["done_already"],
    ) == (3, 1, 3)
    assert prefix.written("a.wav.txt") == "700 Hz\n"
    texts = {outcome.name: outcome.text for outcome in service.client.outcomes(second.id)}
    assert (len(texts), texts["a.mp3"], texts["a.wav"]) == (7, "400 Hz", "700 Hz")
    table = service.http.get(f"/v1/ingestions/{second.id}/results?format=csv").content.decode(
        "utf-8-sig"
    )
    assert [row["text"] or None for row in csv.DictReader(io.StringIO(table))] == list(
        texts.values()
    )


@pytest.mark.lengthy
def test_other_fields_make_an_object_due_again_even_when_changed_back(prefix):
    prefix.put({"a.wav": 300})
    for said in ("one", "two", "one"):
        assert prefix.run(job=script(say=said), formats=["txt"]).counts.succeeded == 1
        assert prefix.written("a.wav.txt") == f"{said}\n"


@pytest.mark.lengthy
def test_a_manifest_runs_its_good_rows_and_names_its_bad_ones(service, prefix):
    rows = ["a.wav;;T-1", "a.wav;;T-1", "a.wav;de;", "b.wav;klingon;", "gone.wav;;"]
    text = "Calls\r\nURI;Language;ticket\r\n" + "".join(f"{prefix.source}{row}\r\n" for row in rows)
    prefix.put(
        {"a.wav": 300, "b.wav": 400, "list.csv": (text + "s3://elsewhere/c.wav;;").encode("utf-16")}
    )
    ingestion = prefix.run(manifest=f"{prefix.source}list.csv")
    assert counts(ingestion) == {"succeeded": 2, "failed": 3, "skipped": 1}
    found = {outcome.line: outcome for outcome in service.client.outcomes(ingestion.id)}
    errors = {line: outcome.error.code for line, outcome in found.items() if outcome.error}
    assert errors == {6: "unknown_language", 7: "input_not_found", 8: "source_not_allowed"}
    assert found[6].error.message.startswith("Line 6 ")
    assert (found[3].metadata, found[3].name) == ({"ticket": "T-1"}, f"{prefix.key}a.wav")
    assert [json.loads(prefix.written(f"{found[n].name}.json"))["language"] for n in (3, 5)] == [
        None,
        "de",
    ]
    assert prefix.run(manifest=f"{prefix.source}list.csv").skipped_because["done_already"] == 2


@pytest.mark.lengthy
def test_an_inventory_runs_its_current_media_and_reads_only_allowed_files(prefix):
    rows = ["a+b.wav,v2,true,false", "a+b.wav,v1,false,false", "notes.pdf,v1,true,false"]
    listed = gzip.compress("".join(f"media,{prefix.key}{row}\n" for row in rows).encode())

    def index(bucket):
        files = [{"key": f"{prefix.key}data.csv.gz"}]
        fields = {
            "destinationBucket": f"arn:aws:s3:::{bucket}",
            "fileFormat": "CSV",
            "files": files,
        }
        return json.dumps(fields, indent=2).encode()

    prefix.put(
        {
            "a b.wav": 300,
            "data.csv.gz": listed,
            "ours.json": index("media"),
            "other.json": index("elsewhere"),
        }
    )
    assert counts(prefix.run(manifest=f"{prefix.source}ours.json")) == {
        "succeeded": 1,
        "skipped": 2,
    }
    assert prefix.run(manifest=f"{prefix.source}other.json").error.code == "source_not_allowed"


@pytest.mark.lengthy
def test_what_stops_a_listing_fails_the_ingestion_and_can_be_retried(service, prefix):
    ingestion = prefix.run(manifest=f"{prefix.source}list.jsonl")
    assert (ingestion.status, ingestion.error.code) == ("failed", "input_not_found")
    prefix.put({"a": 300, "list.jsonl": json.dumps({"uri": f"{prefix.source}a"}).encode()})
    service.client.retry_ingestion(ingestion.id)
    assert counts(service.client.wait_for_ingestion(ingestion.id, 60)) == {"succeeded": 1}


@pytest.mark.lengthy
def test_failures_are_retried_together_or_one_by_one(service, prefix):
    prefix.put({"a.wav": b"junk", "b.wav": b"junk"})
    ingestion = prefix.run(formats=["txt"])
    prefix.put({"a.wav": 300, "b.wav": 400})
    service.client.retry(next(service.client.outcomes(ingestion.id)).job_id)
    assert service.client.wait_for_ingestion(ingestion.id, 60).counts.failed == 1
    assert service.client.retry_ingestion(ingestion.id).status == "running"
    assert service.client.wait_for_ingestion(ingestion.id, 60).counts.succeeded == 2
    assert prefix.written("a.wav.txt") + prefix.written("b.wav.txt") == "300 Hz\n400 Hz\n"
    assert [job.run for job in service.client.jobs(ingestion=ingestion.id)] == [2, 2]


@pytest.mark.lengthy
def test_a_watch_picks_up_new_and_changed_objects_once(service, prefix):
    prefix.put({"a.wav": 300, "bad.wav": b"junk"})
    watch = prefix.start(watch=True, formats=["txt"])
    eventually(lambda: service.client.ingestion(watch.id).counts.succeeded == 1)
    prefix.put({"0.wav": 400, "a.wav": 500})
    eventually(lambda: json.loads(prefix.written("_summary.json"))["counts"]["succeeded"] == 3)
    ended = service.client.cancel_ingestion(watch.id)
    assert (ended.counts.succeeded, ended.counts.failed, prefix.written("a.wav.txt")) == (
        3,
        1,
        "500 Hz\n",
    )


@pytest.mark.lengthy
def test_a_backlog_is_fed_in_bounded_amounts_and_can_be_cancelled(service, prefix):
    prefix.put({f"{n}.wav": b"x" for n in range(80)})
    ingestion = prefix.start(job={"model": "whisper-large-v3"}, output=None)
    eventually(lambda: len(service.sql("SELECT FROM steps WHERE model = 'whisper-large-v3'")) == 32)
    assert counts(service.client.ingestion(ingestion.id)) == {"queued": 80}
    assert counts(service.client.cancel_ingestion(ingestion.id)) == {"cancelled": 80}
    assert [job.status for job in service.client.jobs(ingestion=ingestion.id)] == ["cancelled"] * 32
    assert counts(service.client.retry_ingestion(ingestion.id)) == {"queued": 80}
    eventually(
        lambda: len(list(service.client.jobs(ingestion=ingestion.id, status="queued"))) == 32
    )
    service.client.cancel_ingestion(ingestion.id)


@pytest.mark.lengthy
@pytest.mark.slow
def test_ingestions_share_the_workers_yield_to_a_single_job_and_pause(service, prefix, submit):
    client = service.client
    prefix.put({f"{n}.wav": 300 for n in range(150)})
    first = prefix.start(job=script(sleep=0.3), output=None)
    eventually(lambda: client.ingestion(first.id).counts.running)
    second = prefix.start(job=script(sleep=0.31), output=None)
    assert client.wait(submit().id, 60).status == "succeeded"
    eventually(lambda: client.ingestion(second.id).counts.succeeded)
    assert client.pause(first.id).counts.queued > 0
    started = service.sql(
        "SELECT count(started_at) FROM jobs WHERE ingestion_id = :id", id=first.id
    )
    assert counts(client.wait_for_ingestion(second.id, 120)) == {"succeeded": 150}
    assert client.ingestion(first.id).counts.succeeded == started[0][0]
    client.resume(first.id)
    assert counts(client.wait_for_ingestion(first.id, 120)) == {"succeeded": 150}


@pytest.mark.slow
def test_2500_objects_give_exact_counts_though_the_scheduler_dies_while_listing(service, prefix):
    odd = ["{} a+b.wav", "x/{}%2F#?.MP3", "é {}.flac", "звонок-{}.ogg", "{}.pdf"]
    files = {odd[n % 5].format(n): b"junk" if n % 100 == 0 else 100 + 2 * n for n in range(2500)}
    prefix.put(files)
    request = {"formats": ["txt"], "output": f"s3://media/{prefix.key[:-1]}-out/"}
    with service.without(service.main_scheduler):
        ingestion = prefix.start(**request)
        with service.running(service.scheduler("tests.support.dying_lister")) as doomed:
            assert doomed.process.wait(60) == -signal.SIGKILL
        so_far = service.client.ingestion(ingestion.id)
        assert (so_far.listing, so_far.chosen.objects + so_far.counts.skipped) == (True, 1000)
    ingestion = service.client.wait_for_ingestion(ingestion.id, 500)
    assert counts(ingestion) == {"succeeded": 1975, "failed": 25, "skipped": 500}
    done = {o.name: o.text for o in service.client.outcomes(ingestion.id) if not o.error}
    tones = {name: pitch for name, pitch in files.items() if isinstance(pitch, int)}
    assert done == {name: f"{tones[name]} Hz" for name in tones if not name.endswith(".pdf")}
    assert service.sql("SELECT count(*) FROM jobs WHERE ingestion_id = :id", id=ingestion.id) == [
        (2000,)
    ]
    prefix.put({"x/1%2F#?.MP3": 7000, "é 2.flac": 7002})
    assert counts(prefix.run(**request)) == {"succeeded": 2, "failed": 25, "skipped": 2473}
    assert service.read(f"{request['output']}x/1%2F#?.MP3.txt") == b"7000 Hz\n"


def test_a_folder_marker_is_skipped_and_a_prefix_without_its_slash_means_the_folder(prefix):
    prefix.put({"calls/a.wav": 300, "calls/empty/": b"", "calls-old/b.wav": 400})
    ingestion = prefix.run(source=f"{prefix.source}calls", formats=["txt"])
    assert (ingestion.counts.succeeded, ingestion.skipped_because) == (1, {"folder_marker": 1})
    assert prefix.written("a.wav.txt") == "300 Hz\n"


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, "invalid_request"),
        ({"source": "s3://private/"}, "source_not_allowed"),
        ({"source": "s3://omnispool/uploads/"}, "source_not_allowed"),
        ({"source": "s3://media/", "output": "s3://omnispool/results/"}, "source_not_allowed"),
        ({"source": "s3://media/", "job": {"modle": "x"}}, "unknown_field"),
        ({"source": "s3://media/", "job": {"model": "x"}}, "unknown_model"),
        ({"manifest": "s3://media/a.csv", "watch": True}, "invalid_request"),
        ({"source": "s3://media/", "formats": []}, "invalid_request"),
        ({"source": "s3://media/", "formats": ["doc"]}, "invalid_request"),
    ],
)
def test_bad_ingestions_are_refused(cluster, fields, code):
    assert cluster.http.post("/v1/ingestions", json=fields).json()["error"]["code"] == code


def test_the_former_second_list_of_formats_is_refused_with_the_name_to_use(cluster):
    fields = {"source": "s3://media/", "extra_formats": ["rttm"]}
    error = cluster.http.post("/v1/ingestions", json=fields).json()["error"]
    assert error["message"] == "There is no field `extra_formats`. Did you mean `formats`?"


def test_an_idempotency_key_makes_one_ingestion(prefix):
    assert prefix.start(idempotency_key="bulk").id == prefix.start(idempotency_key="bulk").id
    with pytest.raises(Refusal, match="different request"):
        prefix.start(idempotency_key="bulk", include=["*.mp3"])


def test_an_uploaded_folder_is_its_owners_alone(service, tmp_path):
    (file := tmp_path / "a").write_bytes(b"x")
    carol, dave = (Client(service.url, service.new_key(name)[0]) for name in ("carol", "dave"))
    carol.put_folder_file("f", "a.wav", file)
    uri, files = carol.list_folder("f")
    assert (list(files), dave.list_folder("f")[1]) == (["a.wav"], {})
    for trespass in (lambda: dave.ingest(uri), lambda: dave.put_folder_file("f", "../../x", file)):
        with pytest.raises(Refusal):
            trespass()


@pytest.mark.lengthy
def test_the_command_takes_a_local_folder(service, tmp_path):
    (folder := tmp_path / "in/sub").mkdir(parents=True)
    (folder / "a b.wav").write_bytes(wav(tone(1, 300)))
    (folder / "notes.md").write_text("not sent")
    command = [
        "ingest",
        folder.parent,
        "--no-voice-detection",
        "--format",
        "txt",
        "--output",
        tmp_path / "out",
    ]
    assert omnispool(*command, "--dry-run").stdout == "Would do 1 file(s), 32.0 kB.\n"
    assert omnispool(*command).stdout.endswith("completed: 1 succeeded\n")
    assert (tmp_path / "out/sub/a b.wav.txt").read_text() == "300 Hz\n"
    (folder / "bad.mp3").write_bytes(b"junk")
    again = omnispool(*command, status=1)
    assert again.stdout.endswith("completed: 1 failed, 1 skipped\n")
    assert "bad.mp3 is not audio" in again.stderr


@pytest.mark.lengthy
def test_ctrl_c_only_detaches(service, prefix):
    prefix.put({"a.wav": 300})
    command = [*OMNISPOOL, "ingest", prefix.source, "--model", "unhosted"]
    # A test run in the background has Ctrl-C ignored, which the command would inherit.
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
    ) as process:
        ingestion_id = process.stderr.readline().split()[1].rstrip(".")
        process.send_signal(signal.SIGINT)
        assert "It goes on" in process.stderr.read()
    assert service.client.ingestion(ingestion_id).status == "running"
    assert omnispool("cancel", ingestion_id).stdout == f"{ingestion_id} cancelled\n"
