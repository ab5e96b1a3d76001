"""Leaves a data folder with keys, outputs, copies and a batch. It runs on the second release.

The argument is the folder. It prints what it has made, as JSON.
"""

import json
import sys
from pathlib import Path

from omnispool import Client
from tests.support.batches import TRANSCRIPTIONS, data_url, transcription
from tests.support.cluster import eventually, start_cluster
from tests.support.media import scale, tone, wav
from tests.support.scripted import script
from tests.support.scripted_text import doing

QUESTIONS = [{"name": "q", "prompt": doing(say="Yes"), "model": "scripted-text"}]
FORMATS = ["json", "txt", "srt"]
SCALE, WORDS_OF_SCALE = scale(20)
LAST_TONE = 1190


def ingest(client, name, **job):
    request = {"output": f"s3://media/{name}-out/", "formats": FORMATS, "job": script() | job}
    return client.wait_for_ingestion(client.ingest(f"s3://media/{name}/", **request).id, 60).id


def interrupt_work(cluster, client, gate):
    """Kills a worker that is in the middle of a split job and of a whole one."""
    held = script(each_tone=True, hold=[LAST_TONE, str(gate)])
    worker = cluster.worker("splitting", split="always", stretch_seconds=20)
    cluster.start(worker)
    split = client.submit(wav(SCALE), model="splitting", **held).id
    eventually(lambda: cluster.sql("SELECT FROM jobs WHERE steps_left = 1 AND id = :id", id=split))
    running = client.submit(wav(tone(1, LAST_TONE)), model="splitting", **held).id
    eventually(lambda: client.get(running).status == "running")
    worker.kill()
    gate.touch()
    return {"half_split": split, "running": running}


def fill(cluster):
    keys = {
        "plain": cluster.new_key("team", metrics=True),
        "limited": cluster.new_key(
            "team", sources=["s3://media/a/"], max_priority="high", metrics=True
        ),
        "admin": cluster.new_key("ops", admin=True),
    }
    client, sound = Client(cluster.url, keys["plain"][0]), wav(tone(1, 1200))
    hidden = {"redact": ["number"], "language": "en"} | script()
    for name in ("calls/same", "calls/edited", "copied/a"):
        cluster.put(f"{name}.wav", wav(tone(1, 300)))
    text_worker = cluster.worker("scripted-text", "tests.support.scripted_text")
    with cluster.running(cluster.worker(), cluster.scheduler()):
        with cluster.running(text_worker):
            made = {"calls": ingest(client, "calls", questions=QUESTIONS)}
        made["original"] = ingest(client, "copied")
        made["rerun"] = ingest(client, "copied", metadata={"run": 2})
        made["redacted"] = client.wait(client.submit(sound, **hidden).id, 60).id
        lines = "\n".join(transcription(name, data_url(sound)) for name in ("a", "b"))
        batch = client.create_batch(client.create_file(lines.encode()).id, TRANSCRIPTIONS)
        made["batch"] = client.wait_for_batch(batch.id, 60).id
        made["watch"] = client.ingest("s3://media/watched/", job=script(), watch=True).id
        made["asking"] = client.submit(sound, questions=QUESTIONS, **script()).id
        eventually(lambda: "transcribed" in [event.type for event in client.events(made["asking"])])
        made["paused"] = client.ingest(
            "s3://media/copied/", job=script() | {"model": "splitting"}
        ).id
        eventually(lambda: list(client.jobs(ingestion=made["paused"])))
        client.pause(made["paused"])
    made |= interrupt_work(cluster, client, cluster.folder.path / "gate")
    made["to_redact"] = client.submit(sound, **hidden).id
    return {
        "made": made,
        "keys": {name: {"secret": secret, "id": key.id} for name, (secret, key) in keys.items()},
        "output": b"".join(client.file_content(client.batch(batch.id).output_file_id)).decode(),
        "objects": cluster.own_keys(""),
        "seconds": sum(row.media_seconds for row in client.usage()),
    }


if __name__ == "__main__":
    with start_cluster(Path(sys.argv[1])) as cluster:
        print(json.dumps(fill(cluster)))
        for server in reversed(cluster.servers):
            server.ask_to_stop()
            server.wait_or_kill()
