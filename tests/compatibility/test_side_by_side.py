"""Components of three releases on one database: the first, today's, and one with a new option."""

import json
import uuid
from contextlib import contextmanager

import pytest

from omnispool import Client
from omnispool.queue.publisher import PRIORITY_STEPS, Lane
from tests.compatibility.releases import documented_changes
from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.prefixes import Prefix
from tests.support.scripted import script

pytestmark = pytest.mark.lengthy

PLAIN = script(say="Hello") | {"model": "private"}
NEWER = PLAIN | {"uppercase": True}


@pytest.fixture
def cluster(cluster):
    """Has no scheduler, and no worker for the model `private`: each test starts its own."""
    with cluster.without(cluster.main_scheduler):
        yield cluster
        cluster.sql("DELETE FROM all_ingestions WHERE request->'job'->>'model' = 'private'")
        cluster.sql("DELETE FROM jobs WHERE model = 'private' AND finished_at IS NULL")
        cluster.redis.delete(*(Lane("private", priority).redis_key for priority in PRIORITY_STEPS))


@contextmanager
def api_of(release, cluster):
    api, url = cluster.another_api()
    with cluster.running(release.runs(api)), Client(url, cluster.key) as client:
        client.url = url
        yield client


def worker_and_scheduler_of(release, cluster):
    return cluster.running(
        release.runs(cluster.worker("private")), release.runs(cluster.scheduler())
    )


def submit(cluster, client, fields):
    return client.submit(cluster.put(f"tones/{uuid.uuid4()}.wav", wav(tone(1))), **fields)


def ingest(cluster, client, **fields):
    prefix = Prefix(cluster)
    prefix.put({"a.wav": 440})
    return prefix, prefix.start(client, **{"formats": ["txt"]} | fields)


def ingest_manifest(cluster, client):
    prefix = Prefix(cluster)
    rows = f"uri,job.uppercase,uppercase\n{prefix.source}a.wav,true,mine\n"
    prefix.put({"a.wav": 440, "list.csv": rows.encode()})
    return prefix.start(client, manifest=f"{prefix.source}list.csv", job=PLAIN)


def check_plain_work_is_done(cluster, client):
    assert client.wait(submit(cluster, client, PLAIN).id, 60).result.text == "Hello"
    prefix, ingestion = ingest(cluster, client, job=PLAIN)
    assert client.wait_for_ingestion(ingestion.id, 60).status == "completed"
    assert prefix.written("a.wav.txt") == "Hello\n"


def check_left_alone(client, job, ingestions):
    assert client.get(job.id).attempts == 0
    assert [event.type for event in client.events(job.id)] == ["queued"]
    assert [client.ingestion(ingestion.id) for ingestion in ingestions] == ingestions


def test_older_releases_do_their_own_work_and_leave_newer_work_alone(
    cluster, first_release, next_release
):
    with api_of(next_release, cluster) as client:
        job = submit(cluster, client, NEWER)
        by_option, with_option = ingest(cluster, client, job=NEWER)
        by_format, with_format = ingest(cluster, client, job=PLAIN, extra_formats=["lrc"])
        with_column = ingest_manifest(cluster, client)
        ingestions = [with_option, with_format, with_column]

        # Each time, the plain work is queued behind the newer work, which has so had its turn.
        with worker_and_scheduler_of(first_release, cluster):
            check_plain_work_is_done(cluster, client)
            check_left_alone(client, job, ingestions)
        with cluster.running(cluster.worker("private"), cluster.scheduler()) as worker:
            eventually(lambda: "uppercase" in worker.log_tail(50), what="the worker's warning")
            check_plain_work_is_done(cluster, client)
            check_left_alone(client, job, ingestions)

            with (
                worker_and_scheduler_of(first_release, cluster),
                worker_and_scheduler_of(next_release, cluster),
            ):
                done = client.wait(job.id, 120)
                for ingestion in ingestions:
                    assert client.wait_for_ingestion(ingestion.id, 120).counts.succeeded == 1
        (row,) = client.outcomes(with_column.id)

    assert done.result.text == "HELLO"
    assert done.attempts == 1
    assert by_option.written("a.wav.txt") == "HELLO\n"
    assert by_format.written("a.wav.lrc") == "[00:00.00]Hello\n"
    assert row.text == "HELLO"
    assert row.metadata == {"uppercase": "mine"}


def test_older_apis_can_list_what_a_newer_one_stored(cluster, first_release, next_release):
    with api_of(next_release, cluster) as client:
        job = submit(cluster, client, NEWER)
        _, plain = ingest(cluster, client, job=PLAIN)
        _, newer = ingest(cluster, client, job=NEWER)

    def newest_ingestion(url):
        return cluster.http_as(cluster.key, url).get("/v1/ingestions").json()["data"][0]["id"]

    assert cluster.client.get(job.id).status == "queued"
    assert newest_ingestion(cluster.url) == newer.id
    with api_of(first_release, cluster) as client:
        assert client.get(job.id).status == "queued"
        assert newest_ingestion(client.url) == plain.id


@pytest.mark.parametrize("pauser", ["today", "first release"])
def test_an_ingestion_is_paused_by_one_release_and_resumed_by_the_other(
    cluster, first_release, pauser
):
    old_worker = first_release.runs(cluster.worker("private"))
    with (
        api_of(first_release, cluster) as old_client,
        cluster.running(first_release.runs(cluster.scheduler())),
    ):
        clients = [cluster.client, old_client]
        pausing, resuming = clients if pauser == "today" else reversed(clients)
        _, ingestion = ingest(cluster, pausing, job=PLAIN)
        eventually(lambda: cluster.queue.length(Lane("private", "low")))
        pausing.pause(ingestion.id)
        with cluster.running(old_worker):
            behind_it = submit(cluster, cluster.client, PLAIN | {"priority": "low"})
            cluster.client.wait(behind_it.id, 60)
            (paused_job,) = cluster.client.jobs(ingestion=ingestion.id)
            assert paused_job.attempts == 0
            resuming.resume(ingestion.id)
            assert cluster.client.wait_for_ingestion(ingestion.id, 60).counts.succeeded == 1


def test_a_new_option_and_format_reach_the_form_and_the_command(cluster, next_release, tmp_path):
    (tmp_path / "a.wav").write_bytes(wav(tone(1)))
    flags = ["--model=private", "--no-voice-detection", "--uppercase", "--format=lrc"]
    with (
        api_of(next_release, cluster) as client,
        worker_and_scheduler_of(next_release, cluster),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("OMNISPOOL_URL", client.url)
        command = ["-m", "omnispool_cli"]
        printed = next_release.python(*command, "submit", tmp_path / "a.wav", *flags)
        next_release.python(*command, "ingest", tmp_path, "--output", tmp_path / "out", *flags)
        document = cluster.http_as(None, client.url).get("/openapi.json").json()
    assert printed == "[00:00.00]440 HZ\n"
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.wav.lrc"]
    assert "uppercase" in json.dumps(document["paths"]["/v1/jobs"]["post"]["requestBody"])


def test_the_manual_adds_an_option_and_a_format_in_at_most_two_files_each():
    files_changed = [{path for path, _, _ in example} for example in documented_changes()]
    assert list(map(len, files_changed)) == [2, 1]
