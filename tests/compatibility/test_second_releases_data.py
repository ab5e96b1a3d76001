"""Today's code opens a data folder of the second release, narrows its keys and deletes nothing."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from omnispool import Client
from omnispool.errors import Refusal
from omnispool_cli.stack.service_components import OMNISPOOL
from omnispool_scheduler.retention import sweep_orphans
from tests.compatibility.fill_second_data_folder import LAST_TONE, QUESTIONS, WORDS_OF_SCALE, ingest
from tests.support.cluster import eventually, start_cluster
from tests.support.media import tone, wav

pytestmark = pytest.mark.lengthy


def check_keys_are_narrowed(cluster, keys, printed):
    """Gives the plain key its rights back, by the command that the migration printed."""
    plain, limited, admin = (Client(cluster.url, key["secret"]) for key in keys.values())
    with pytest.raises(Refusal, match="not under this key's `sources`"):
        plain.submit("s3://media/a/1.wav")
    assert cluster.http_as(keys["plain"]["secret"]).get("/metrics").status_code == 403
    assert cluster.http_as(keys["limited"]["secret"]).get("/metrics").status_code == 200
    for client in (limited, admin):
        client.submit("s3://media/a/1.wav", priority="high", model="unhosted")

    (command,) = [line for line in printed.splitlines() if line.startswith("omnispool keys")]
    assert keys["plain"]["id"] in command
    subprocess.run([*OMNISPOOL, *shlex.split(command)[1:]], check=True)
    plain.submit("s3://media/a/1.wav", priority="high", model="unhosted")
    assert cluster.http_as(keys["plain"]["secret"]).get("/metrics").status_code == 200


def check_interrupted_work_finishes(client, made):
    assert client.wait(made["half_split"], 60).result.text == WORDS_OF_SCALE
    ended = [e.step for e in client.events(made["half_split"]) if e.type == "step_succeeded"]
    assert sorted(ended) == list(range(1, len(ended) + 1)), "no stretch is read twice"
    running = client.wait(made["running"], 60).result
    assert running.text == f"{LAST_TONE} Hz"
    assert "/2/" in running.artifacts["json"], "its lease is above the one that was lost"
    assert [job.status for job in client.jobs(ingestion=made["paused"])] == ["queued"]
    client.resume(made["paused"])
    assert client.wait_for_ingestion(made["paused"], 60).counts.succeeded == 1


def check_only_unchanged_outputs_are_replaced(cluster, client):
    cluster.put("calls-out/edited.wav.txt", b"Corrected")
    for name in ("same", "edited"):
        cluster.put(f"calls/{name}.wav", wav(tone(1, 500)))
    again = client.ingestion(ingest(client, "calls", questions=QUESTIONS))
    assert (again.status, again.summary) == ("completed", "s3://media/calls-out/_summary.json")
    assert [row.error and row.error.code for row in client.outcomes(again.id)] == [
        "output_exists",
        None,
    ]
    assert cluster.read("s3://media/calls-out/same.wav.txt") == b"500 Hz\n"
    assert cluster.read("s3://media/calls-out/edited.wav.txt") == b"Corrected"


def check_erasure_reaches_copies_and_batch_files(client, made, output):
    (original,), (_copy,) = (client.jobs(ingestion=made[name]) for name in ("original", "rerun"))
    client.delete(original.id)
    assert list(client.jobs(ingestion=made["rerun"])) == []

    file_id = client.batch(made["batch"]).output_file_id
    assert b"".join(client.file_content(file_id)).decode() == output
    first, second = output.splitlines(keepends=True)
    client.delete(json.loads(first)["response"]["request_id"])
    assert b"".join(client.file_content(file_id)).decode() == second


@pytest.mark.slow
def test_the_second_releases_data_opens_whole(second_release, tmp_path, capsys):
    filler = Path(__file__).with_name("fill_second_data_folder.py")
    stored = json.loads(second_release.python(filler, tmp_path))
    made, keys = stored["made"], stored["keys"]

    with start_cluster(tmp_path) as cluster:
        printed, client = capsys.readouterr().out, Client(cluster.url, keys["plain"]["secret"])
        text_worker = cluster.worker("scripted-text", "tests.support.scripted_text")
        workers = [cluster.worker(), cluster.worker("splitting"), text_worker]
        cluster.start(cluster.scheduler(), *workers)
        assert client.wait(made["to_redact"], 60).result.text == "[NUMBER] Hz"
        assert client.wait(made["asking"], 60).result.answers["q"].text == "Yes"
        check_interrupted_work_finishes(client, made)
        eventually(lambda: not cluster.sql("SELECT FROM unindexed_jobs"))
        assert len(list(client.search("300 hz", ingestion=made["calls"]))) == 2
        assert sum(row.media_seconds for row in client.usage()) == stored["seconds"] + 104

        # The watch has no key, so it goes on reading what its owner's keys no longer may.
        cluster.put("watched/new.wav", wav(tone(1)))
        eventually(lambda: client.ingestion(made["watch"]).counts.succeeded)
        sweep_orphans(
            cluster.database, cluster.objects, cluster.settings_with(orphan_retention_days=1e-9)
        )
        assert set(stored["objects"]) <= set(cluster.own_keys(""))

        check_keys_are_narrowed(cluster, keys, printed)
        check_only_unchanged_outputs_are_replaced(cluster, client)
        check_erasure_reaches_copies_and_batch_files(client, made, stored["output"])
