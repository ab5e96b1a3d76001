"""What one owner's heavy work costs a process, and the others who share it."""

import argparse
import multiprocessing
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack
from multiprocessing.synchronize import Event
from pathlib import Path

import httpx
import numpy as np

from benchmarks.path import CLIP, SETTINGS
from benchmarks.timing import median_ms, memory_of, timed
from tests.support.cluster import Cluster, eventually, start_cluster
from tests.support.databases import insert_jobs
from tests.support.media import RATE, speech, wav
from tests.support.results import long_result, replace_result
from tests.support.scripted import script
from tests.support.uploads import FORM, stalled

_SETTLED_SECONDS = 20


def recordings(cluster: Cluster, count: int = 128) -> None:
    uri = cluster.put("long.wav", wav(np.resize(speech(), 20 * 60 * RATE)))
    stalling = script(sleep=3600) | {"voice_detection": True, "model": "private"}
    # More owners may have more decoders between them.
    for batch, owners in ((64, 1), (256, 1), (256, 8)):
        clients = [cluster.client_of(f"owner {number}") for number in range(owners)]
        # The steps of a split recording would stay queued, and hold no memory.
        worker = cluster.worker("private", scripted_batch=batch, split="never")
        with cluster.running(worker):
            idle, _ = memory_of(worker)
            for number in range(count):
                clients[number % owners].submit(uri, **stalling)
            eventually(lambda: not cluster.sql("SELECT FROM jobs WHERE status = 'queued'"), 300)
            most, last_growth = idle, time.monotonic()
            while time.monotonic() - last_growth < _SETTLED_SECONDS:
                size, processes = memory_of(worker)
                if size > most + 0.02:
                    last_growth = time.monotonic()
                most = max(most, size)
                time.sleep(1)
            assert len(cluster.sql("SELECT FROM jobs WHERE status = 'running'")) == count
        cluster.sql("DELETE FROM jobs")
        print(
            f"{count} recordings of 20 minutes from {owners} owner(s), a stalled batch of {batch}: "
            f"{most:.2f} GB in {processes} processes, {most / idle:.1f}x the idle {idle:.2f}"
        )


def _read_again_and_again(url: str, key: str, readers: int, reading: Event) -> None:
    def read() -> None:
        with httpx.Client(headers={"Authorization": f"Bearer {key}"}, timeout=300) as http:
            while True:
                http.get(url).raise_for_status()
                reading.set()

    for _ in range(readers):
        threading.Thread(target=read).start()


def results(cluster: Cluster, readers: int = 16) -> None:
    def poll_times(seconds: float) -> tuple[float, float]:
        times, until = [], time.monotonic() + seconds
        while time.monotonic() < until:
            times.append(1000 * timed(lambda: cluster.client.get(other.id))[0])
            time.sleep(0.02)
        return statistics.median(times), max(times)

    other = cluster.client.submit(CLIP, model="unhosted")
    spawn = multiprocessing.get_context("spawn")
    for name, path in (("SRT", "/result?format=srt"), ("job", "")):
        # A job that the API has not seen, so that the first rendering is measured too.
        columns = {"status": "'succeeded'", "finished_at": "now()", "result": "'{}'"}
        insert_jobs(cluster.database, 1, id=f"'job_{name}'", **columns)
        replace_result(cluster, f"job_{name}", long_result(hours=20))
        idle, _ = poll_times(4)
        arguments = (f"{cluster.url}/v1/jobs/job_{name}{path}", cluster.key, readers, spawn.Event())
        process = spawn.Process(target=_read_again_and_again, args=arguments)
        process.start()
        try:
            busy, slowest = poll_times(20)
            assert arguments[-1].is_set(), "no reader got an answer"
        finally:
            process.kill()
            process.join()
        print(
            f"{readers} readers of a 20-hour result's {name}: a poll takes {busy:.1f} ms against "
            f"{idle:.1f} ms, {busy / idle:.2f}x; the slowest {slowest:.0f} ms"
        )


def uploads(cluster: Cluster, count: int = 300) -> None:
    idle, _ = memory_of(cluster.api)
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(stalled(cluster.url, cluster.key, FORM, 7_500_000, 20_000_000))
        time.sleep(2)
        size, _ = memory_of(cluster.api)
    print(
        f"{count} uploads stalled at 7.5 MB: the API holds {size:.2f} GB, {size / idle:.1f}x idle"
    )


def backlog(cluster: Cluster, count: int = 99_000) -> None:
    secret, key = cluster.new_key("ordinary")
    http, body = cluster.http_as(secret), {"inputs": [{"uri": CLIP}], "model": "unhosted"}

    def submit() -> None:
        http.post("/v1/jobs", json=body).raise_for_status()

    empty = median_ms(submit, 200)
    insert_jobs(cluster.database, count, key_id=f"'{key.id}'")
    full = median_ms(submit, 200)
    print(f"Submitting behind {count:,} of a key's own jobs: {full / empty:.2f}x of {empty:.1f} ms")


def main() -> None:
    measures = {measure.__name__: measure for measure in (recordings, results, uploads, backlog)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as path,
        start_cluster(Path(path), settings=SETTINGS) as cluster,
    ):
        cluster.put("clip.flac", wav(speech()))
        for name in options.only:
            measures[name](cluster)


if __name__ == "__main__":
    main()
