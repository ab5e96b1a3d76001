"""Today's code opens a data folder that the first release wrote, and finishes its work."""

import json
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from omnispool import Client
from tests.support.cluster import eventually, start_cluster
from tests.support.scripted import script
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy


def like(reply, earlier):
    """Returns the reply without the fields that have been added since."""
    if isinstance(reply, dict) and isinstance(earlier, dict):
        return {name: like(reply[name], earlier[name]) for name in reply.keys() & earlier.keys()}
    if isinstance(reply, list) and len(reply) == len(earlier):
        return list(map(like, reply, earlier))
    return reply


def check_nothing_has_changed(cluster, client, stored):
    http = cluster.http_as(stored["key"])
    for path, earlier in stored["replies"].items():
        assert like(http.get(path).json(), earlier) == earlier
    for name, content in stored["files"].items():
        now = client.result(stored["jobs"]["succeeded"], name)
        if name == "json":
            assert like(json.loads(now), json.loads(content)) == json.loads(content)
        else:
            assert now == content
    artifacts = client.get(stored["jobs"]["succeeded"]).result.artifacts
    assert cluster.read(artifacts["txt"]) == b"500 Hz\n"
    assert cluster.http_as(stored["revoked_key"]).get("/v1/jobs").status_code == 401
    repeated = client.submit(cluster.folder.path / "upload.wav", idempotency_key="once", **script())
    assert repeated.id == stored["jobs"]["queued"]


def check_ingestion_finishes(cluster, client, name, ingestion_id):
    assert client.wait_for_ingestion(ingestion_id, 120).counts.succeeded == 40
    for number in range(40):
        output = cluster.read(f"s3://media/{name}-out/{number}.wav.txt")
        assert output.decode() == f"{300 + 10 * number} Hz\n"
    assert len(list(client.jobs(ingestion=ingestion_id))) == 40


def check_paused_ingestion_waits(cluster, ingestion_id):
    query = "SELECT paused FROM steps JOIN jobs ON jobs.id = job_id WHERE ingestion_id = :id"
    query += " AND lease = 0"
    assert set(cluster.sql(query, id=ingestion_id)) == {(True,)}


@pytest.mark.slow
def test_the_first_releases_data_opens_whole_and_its_work_is_finished(first_release, tmp_path):
    with web_server() as receiver:
        filler = Path(__file__).with_name("fill_data_folder.py")
        stored = json.loads(first_release.python(filler, tmp_path, receiver.url))
        jobs, ingestions = stored["jobs"], stored["ingestions"]
        for name in ("succeeded", "failed", "running", "queued", "cancelled"):
            assert stored["replies"][f"/v1/jobs/{jobs[name]}"]["status"] == name
        for ingestion_id in ingestions.values():
            assert (
                0 < stored["replies"][f"/v1/ingestions/{ingestion_id}"]["counts"]["succeeded"] < 40
            )
        assert receiver.received == []

        with start_cluster(tmp_path) as cluster:
            client = Client(cluster.url, stored["key"])
            check_nothing_has_changed(cluster, client, stored)

            cluster.start(cluster.scheduler(), cluster.worker())
            eventually(lambda: not cluster.sql("SELECT FROM unindexed_jobs"))
            assert jobs["succeeded"] in [hit.job for hit in client.search("500")]
            client.retry(jobs["cancelled"])
            for name in ("running", "queued", "cancelled"):
                assert client.wait(jobs[name], 120).result.text == "500 Hz"
            check_ingestion_finishes(cluster, client, "running", ingestions["running"])
            check_paused_ingestion_waits(cluster, ingestions["paused"])
            client.resume(ingestions["paused"])
            check_ingestion_finishes(cluster, client, "paused", ingestions["paused"])

            (webhook,) = eventually(lambda: receiver.received)
            secret = stored["replies"]["/v1/webhook-secret"]["secret"]
            assert (
                Webhook(secret).verify(webhook.body, webhook.headers)["data"]["id"]
                == jobs["hooked"]
            )

            (_revoked, narrowed) = cluster.client.keys("team")
            cluster.client.update_key(narrowed.id, sources=["s3://media/"])
            request = {"output": "s3://media/running-out/", "formats": ["txt"]}
            again = client.ingest("s3://media/running/", job=script(sleep=1), **request)
            assert client.wait_for_ingestion(again.id, 60).skipped_because == {"done_already": 40}
