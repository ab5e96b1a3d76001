"""Data sets through the whole service."""

import json
import signal

import numpy as np
import pytest

from omnispool import Client
from omnispool.errors import Refusal
from tests.support.cluster import eventually
from tests.support.datasets import json_lines, parquet, sound, tar
from tests.support.media import encode, tone, wav
from tests.support.prefixes import TONES
from tests.support.scripted import script
from tests.support.stored_text import all_objects

pytestmark = pytest.mark.lengthy


def packs_of(service, ingestion):
    return all_objects(service, f"s3://omnispool/uploads/packs/{ingestion.id}/")


def test_what_datasets_and_webdataset_write_is_read_and_a_damaged_shard_fails_alone(
    service, data, tmp_path
):
    import datasets
    import webdataset

    features = datasets.Features(
        audio={"bytes": datasets.Value("binary"), "path": datasets.Value("string")}
    )
    rows = datasets.Dataset.from_dict({"audio": [sound(300), sound(400)]}, features)
    rows.cast_column("audio", datasets.Audio(decode=False)).to_parquet(tmp_path / "a.parquet")
    with webdataset.TarWriter(str(tmp_path / "c.tar")) as shard:
        shard.write({"__key__": "one", "wav": sound(500)["bytes"], "json": {"model": "mine"}})
        shard.write({"__key__": "two", "txt": "It has no sound."})
    data.put({f"set/{path.name}": path.read_bytes() for path in tmp_path.iterdir()})
    data.put({"set/b.parquet": (tmp_path / "a.parquet").read_bytes()[:-9], "set/info.json": b"{}"})
    ingestion = data.ingest("set")
    assert data.said(ingestion) == [
        "300 Hz",
        "400 Hz",
        "invalid_manifest",
        "500 Hz",
        "invalid_request",
    ]
    _, _, damaged, member, _ = data.outcomes(ingestion)
    assert damaged.error.message.startswith("Row 1 of b.parquet: ")
    assert (member.shard, member.metadata) == ("c.tar", {"__key__": "one", "model": "mine"})
    assert all_objects(service, data.output) == [ingestion.summary, *ingestion.files]
    eventually(lambda: not packs_of(service, ingestion))


def test_a_parquet_row_without_bytes_is_read_from_its_path_or_fails_alone(data):
    audio = [
        sound(300),
        {"path": "b.wav"},
        None,
        {"bytes": b""},
        {"bytes": b"No sound."},
        sound(500),
    ]
    data.put({"b.wav": 400})
    assert data.said(data.ingest("a.parquet", parquet({"audio": audio}))) == [
        "300 Hz", "400 Hz", "empty_file", "empty_file", "not_media", "500 Hz",
    ]  # fmt: skip


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("flac", "flac")])
def test_nemos_rows_are_parts_of_a_recording(service, data, container, codec):
    pitches = range(300, 1500, 100)
    recording = np.concatenate([tone(10, hertz) for hertz in pitches])
    data.put({f"audio/long.{container}": encode(container, codec, recording)})
    row = {"audio_filepath": f"../audio/long.{container}", "duration": 1.5, "task": "mine"}
    content = json_lines(*(row | {"offset": 10 * number + 8.4} for number in range(12)))
    dry = data.ingest("lists/train.json", content, dry_run=True)
    assert (dry.chosen.objects, dry.estimate.hours) == (12, 0.005)
    ingestion = data.ingest("lists/train.json")
    assert data.said(ingestion) == [f"{hertz} Hz" for hertz in pitches]
    assert {each.duration for each in data.outcomes(ingestion)} == {1.5}
    written = json.loads(data.written(f"{data.key}audio/long.{container}@18.4.json"))
    assert (ingestion.formats, written["metadata"]["task"]) == (["json"], "mine")


def test_a_keys_rights_hold_for_every_path(service, data):
    data.put({"mine/a.wav": 300, "theirs/b.wav": 400})
    paths = ["a.wav", "../theirs/b.wav", f"{data.source}theirs/b.wav", "s3://omnispool/results/x"]
    key, _ = service.new_key("narrow-reader", sources=[f"{data.source}mine/"])
    with Client(service.url, key) as client:
        for name, audio in (("a", paths), ("b", [sound(300), *({"path": p} for p in paths[1:])])):
            content = parquet({"audio": audio}, rows_a_group=9)
            ingestion = data.ingest(f"mine/{name}.parquet", content, client=client, output=None)
            assert data.said(ingestion) == ["300 Hz", *["source_not_allowed"] * 3]


def test_a_prompt_takes_its_rows_values_and_a_wrong_column_fails_before_any_job(data):
    content = parquet({"audio": [sound(300)] * 2, "word": ["one", "{{word}} <|endoftext|>"]})
    job = TONES | {"hint": '{"say": "{{word}}"}'}
    said = data.said(data.ingest("a.parquet", content, job=job, templates=True))
    assert said == ["one", "{{word}} < |endoftext|>"]
    assert data.said(data.ingest("a.parquet", job=job)) == ["{{word}}"] * 2
    for fields in ({"job": {"hint": "{{wrod}}"}, "templates": True}, {"columns": {"id": "wrod"}}):
        failed = data.ingest("a.parquet", **fields)
        assert (failed.chosen.objects, failed.error.code) == (0, "invalid_manifest")
        assert "no column 'wrod'. It has: word" in failed.error.message


def test_a_sample_is_the_same_each_time_and_a_whole_run_reuses_it(data):
    data.put({"a.parquet": parquet({"audio": [sound(300 + 10 * n) for n in range(30)]})})
    sample = data.ingest("a.parquet", sample=5, output=None)
    lines = [each.line for each in data.outcomes(sample)]
    assert (lines == sorted(lines), len(lines), lines[-1] > 5) == (True, 5, True)
    assert sample.skipped_because == {"not_sampled": 25}
    assert sample.estimate.hours == pytest.approx(30 / 3600, rel=0.2)
    assert sample.estimate.seconds_for_the_rest > 0
    whole = data.ingest("a.parquet")
    assert [each.line for each in data.outcomes(whole) if each.reused] == lines
    assert (whole.counts.succeeded, round(whole.estimate.hours * 3600)) == (25, 30)


def test_a_prefix_of_recordings_can_be_sampled_too(data):
    data.put({f"{n}.wav": 300 for n in range(8)})
    assert (data.run(sample=3).counts.succeeded, data.run().counts.succeeded) == (3, 5)


def test_a_failed_row_is_read_again_by_a_retry_and_erasure_leaves_no_copy(service, data, tmp_path):
    client, gate = service.client, tmp_path / "gate"
    content = parquet({"audio": [sound(300), sound(400)], "note": ["a", "b"]})
    failed = data.ingest("a.parquet", content, job=script(refuse=[400, str(gate)]))
    eventually(lambda: not packs_of(service, failed))
    with pytest.raises(Refusal, match="Retry the ingestion"):
        client.retry(data.outcomes(failed)[1].job_id)
    gate.touch()
    retried = client.wait_for_ingestion(client.retry_ingestion(failed.id).id, 60)
    assert data.said(retried) == ["300 Hz", "400 Hz"]
    client.delete(data.outcomes(retried)[0].job_id)
    assert [each.metadata for each in data.outcomes(retried)] == [{}, {"note": "b"}]

    waiting = data.start(manifest=f"{data.source}a.parquet", job={"model": "unhosted"})
    eventually(lambda: packs_of(service, waiting))
    client.delete_ingestion(waiting.id)
    eventually(lambda: not packs_of(service, waiting))


def test_a_long_member_is_split_into_steps_that_read_only_it(cluster, data):
    recording = wav(np.concatenate([tone(50, 300), tone(50, 400), tone(50, 500)]))
    content = tar({"a.wav": sound(900)["bytes"], "b.wav": recording, "c.wav": sound(900)["bytes"]})
    with cluster.running(cluster.worker("unhosted", split="always", stretch_seconds=60)):
        ingestion = data.ingest("a.tar", content, job=TONES | {"model": "unhosted"})
    long = data.outcomes(ingestion)[1]
    assert (long.duration, set(long.text.split())) == (150, {"300", "400", "500", "Hz"})
    assert any(event.step for event in cluster.client.events(long.job_id))


def test_killing_the_scheduler_and_a_worker_leaves_each_row_exactly_once(service, data):
    client, pitches = service.client, range(300, 1500, 4)
    for name, part in (("a", pitches[:150]), ("b", pitches[150:])):
        data.put({f"set/{name}.parquet": parquet({"audio": list(map(sound, part))}, 20)})
    request = {"manifest": f"{data.source}set/", "job": TONES | {"model": "unhosted"}}
    with service.without(service.main_scheduler):
        ingestion = data.start(**request)
        with service.running(service.scheduler("tests.support.dying_lister")) as doomed:
            assert doomed.process.wait(60) == -signal.SIGKILL
        scheduler, worker = service.scheduler(), service.worker("unhosted")
        with service.running(scheduler, worker):
            eventually(lambda: client.ingestion(ingestion.id).counts.succeeded)
            scheduler.process.kill()
            worker.process.kill()
        assert client.ingestion(ingestion.id).counts.succeeded < len(pitches)
    with service.running(service.worker("unhosted")):
        ingestion = client.wait_for_ingestion(ingestion.id, 120)
    assert data.said(ingestion) == [f"{hertz} Hz" for hertz in pitches]
    jobs = service.sql("SELECT count(*) FROM jobs WHERE ingestion_id = :id", id=ingestion.id)
    assert (jobs, ingestion.counts.succeeded) == ([(len(pitches),)], len(pitches))
