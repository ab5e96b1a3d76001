"""The options, formats and exports that concern speakers. Split channels stand in for voices."""

import csv
import json
import uuid

import pytest
import srt

from omnispool.errors import Refusal
from omnispool_worker.samples import SENTENCES
from tests.support.voices import TEXT, call, saying

NAMED = {"channels": "split", "speaker_names": ["=agent 1", "caller"], **saying(TEXT)}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"speakers": True, "words": False}, "words"),
        ({"min_speakers": 2}, "min_speakers"),
        ({"speakers": True, "max_speakers": 0}, "max_speakers"),
        ({"speakers": True, "min_speakers": 3, "max_speakers": 2}, "min_speakers"),
        ({"speakers": True, "channels": "split", "max_speakers": 2}, "max_speakers"),
        ({"speaker_names": ["a"]}, "speaker_names"),
        ({"speakers": True, "max_speakers": 1, "speaker_names": ["a", "b"]}, "speaker_names"),
        ({"speakers": True, "speaker_names": ["a b", "a_b"]}, "speaker_names"),
        ({"speakers": True, "speaker_names": ["a\nb"]}, "speaker_names"),
        ({"words": True, "task": "translate"}, "words"),
        ({"speakers": True, "prompt": "Why?", "model": "scripted-chat"}, "speakers"),
    ],
)
def test_contradictory_options_are_refused_by_name(cluster, fields, param):
    with pytest.raises(Refusal) as caught:
        cluster.client.submit("s3://media/a.wav", **fields)
    assert (caught.value.status, caught.value.param) == (422, param)


@pytest.fixture(scope="module")
def job(service):
    uri = service.put(f"{uuid.uuid4()}/my call?.wav", call())
    return service.client.wait(service.client.submit(uri, **NAMED).id, 60)


def test_each_format_names_the_speakers(service, job):
    client, first = service.client, job.result.turns[0]
    assert client.result(job.id, "txt") == f"[caller] {TEXT}\n[=agent 1] {TEXT}\n"
    assert "[=agent 1] The river" in client.result(job.id, "srt")
    assert "<v =agent 1>The river" in client.result(job.id, "vtt")
    caller, *_, agent = client.result(job.id, "rttm").splitlines()
    times = f"{first.start:.3f} {first.end - first.start:.3f}"
    assert caller == f"SPEAKER my_call? 1 {times} <NA> <NA> caller <NA> <NA>"
    assert agent.split()[7:] == ["=agent_1", "<NA>", "<NA>"]


def test_rttm_is_refused_where_nobody_is_named(service, submit):
    with pytest.raises(Refusal, match="needs `speakers`"):
        service.client.result(submit().id, "rttm")
    with pytest.raises(Refusal, match="needs `speakers`"):
        service.client.ingest("s3://media/none/", formats=["rttm"])


def test_subtitles_take_a_layout_and_an_unknown_parameter_is_named(service, job):
    layout = {"max_line_width": 16, "max_lines": 1, "labels": False}
    cues = [cue.content for cue in srt.parse(service.client.result(job.id, "srt", **layout))]
    assert (" ".join(cues), max(map(len, cues)) <= 16) == (f"{TEXT} {TEXT}", True)

    def get(query):
        return service.http.get(f"/v1/jobs/{job.id}/result?{query}")

    assert "Omnispool-Warnings" not in get("format=vtt&max_lines=3").headers
    assert get("format=vtt&max_lines=0").json()["error"]["param"] == "max_lines"
    assert (
        get("format=txt&max_lines=3").headers["Omnispool-Warnings"] == "unknown_parameter=max_lines"
    )
    assert get("format=txt&width=1").json()["error"]["param"] == "width"


@pytest.mark.lengthy
def test_an_ingestion_writes_and_exports_speakers(service):
    client, prefix = service.client, uuid.uuid4()
    service.put(f"{prefix}/in/call.wav", call())
    service.put(f"{prefix}/in/damaged.wav", b"not sound")

    def ingest(**subtitles):
        started = client.ingest(
            f"s3://media/{prefix}/in/",
            job=NAMED,
            output=f"s3://media/{prefix}/out/",
            formats=["srt", "rttm"],
            subtitles=subtitles,
        )
        return client.wait_for_ingestion(started.id, 60)

    def exported(*arguments):
        return (
            b"".join(client.export(ingestion.id, *arguments)).decode("utf-8-sig").splitlines(True)
        )

    ingestion = ingest()
    assert service.read(f"s3://media/{prefix}/out/call.wav.rttm").startswith(b"SPEAKER call 1 ")
    assert b"[caller]" in service.read(f"s3://media/{prefix}/out/call.wav.srt")
    whole, _ = csv.DictReader(exported("csv"))
    assert list(json.loads(whole["speakers"])) == ["caller", "=agent 1"]
    rows = list(csv.DictReader(exported("csv", "segments")))
    assert [(row["speaker"], row["channel"], row["text"], row["status"]) for row in rows] == [
        *(("caller", "1", sentence, "succeeded") for sentence in SENTENCES.values()),
        *(("'=agent 1", "0", sentence, "succeeded") for sentence in SENTENCES.values()),
        ("", "", "", "failed"),
    ]
    as_json = list(map(json.loads, exported("jsonl", "segments")))
    assert [row["start"] for row in as_json] == [*(float(row["start"]) for row in rows[:-1]), None]

    assert ingest().skipped_because["done_already"] == 1
    assert ingest(labels=False).counts.succeeded == 1
    assert b"caller" not in service.read(f"s3://media/{prefix}/out/call.wav.srt")
