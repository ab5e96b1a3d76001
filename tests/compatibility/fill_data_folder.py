"""Leaves a data folder with work in every state. It runs on the first release's code and names.

The arguments are the folder and a webhook's URL. It prints what a client could see, as JSON.
"""

import json
import sys
from pathlib import Path

from omnispool import Client
from omnispool.store import keys
from tests.support.cluster import eventually, start_cluster
from tests.support.media import tone, wav
from tests.support.scripted import script

FORMATS = ("json", "txt", "srt", "vtt")


def start_ingestion(cluster, client, name):
    for number in range(40):  # more than are fed at once, so some have no job yet
        cluster.put(f"{name}/{number}.wav", wav(tone(1, 300 + 10 * number)))
    return client.ingest(
        f"s3://media/{name}/",
        output=f"s3://media/{name}-out/",
        formats=["txt"],
        job=script(sleep=1),
    ).id


def fill(cluster, webhook_url):
    key, _ = cluster.new_key("team")
    revoked_key, revoked = cluster.new_key("team")
    keys.revoke_key(cluster.database, revoked.id)
    client = Client(cluster.url, key)
    upload = cluster.folder.path / "upload.wav"
    upload.write_bytes(wav(tone(1, 500)))
    worker, scheduler = cluster.worker(worker_slots=4), cluster.scheduler()
    jobs = {}

    with cluster.running(worker):
        jobs["succeeded"] = client.wait(client.submit(upload, metadata={"é": 1}, **script()).id)
        jobs["failed"] = client.wait(client.submit("s3://media/missing.wav").id)
        with cluster.running(scheduler):
            names = ("running", "paused")
            ingestions = {name: start_ingestion(cluster, client, name) for name in names}
            eventually(
                lambda: all(client.ingestion(i).counts.succeeded for i in ingestions.values())
            )
            client.pause(ingestions["paused"])
        # With no scheduler, its webhook stays in the outbox.
        jobs["hooked"] = client.wait(client.submit(upload, webhook_url=webhook_url, **script()).id)
        jobs["running"] = client.submit(upload, **script(sleep=3))
        eventually(lambda: client.get(jobs["running"].id).status == "running")
    jobs["queued"] = client.submit(upload, idempotency_key="once", **script())
    jobs["cancelled"] = client.cancel(client.submit(upload, **script()).id)

    http = cluster.http_as(key)
    paths = [f"/v1/jobs/{job.id}{tail}" for job in jobs.values() for tail in ("", "/events")]
    paths += [f"/v1/ingestions/{ingestion_id}" for ingestion_id in ingestions.values()]
    paths.append("/v1/webhook-secret")
    return {
        "key": key,
        "revoked_key": revoked_key,
        "jobs": {name: job.id for name, job in jobs.items()},
        "ingestions": ingestions,
        "replies": {path: http.get(path).json() for path in paths},
        "files": {name: client.result(jobs["succeeded"].id, name) for name in FORMATS},
    }


if __name__ == "__main__":
    with start_cluster(Path(sys.argv[1])) as cluster:
        print(json.dumps(fill(cluster, sys.argv[2])))
        for server in reversed(cluster.parts):
            server.ask_to_stop()
            server.wait_or_kill()
