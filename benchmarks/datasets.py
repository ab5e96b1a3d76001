"""Clips inside Parquet against the same as S3 objects, and a data set of a million rows."""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sqlalchemy import text

from benchmarks.cpu_shares import cpu_seconds, report
from benchmarks.path import CLIP, SETTINGS, instant_worker, run_jobs
from benchmarks.timing import memory_of
from omnispool_cli.stack.component import Component
from tests.support.cluster import Cluster, eventually, start_cluster
from tests.support.datasets import parquet, tar
from tests.support.media import RATE, encode, speech

# One job stands for every row's, since running a million would take hours.
_AS_IF_DONE = """
    UPDATE ingestion_items SET state = 'succeeded', job_id = :job WHERE ingestion_id = :id
"""


def _clips(count: int) -> list[bytes]:
    """Returns clips of 8 s that differ, since Parquet would store equal ones once."""
    sound = np.resize(speech(), 8 * RATE)
    return [encode("flac", "flac", np.roll(sound, 37 * number)) for number in range(count)]


def throughput(cluster: Cluster, count: int = 1500, rounds: int = 3) -> None:
    clips, client = _clips(count), cluster.client
    audio = [{"bytes": clip, "path": "a.flac"} for clip in clips]
    shards = {
        "parquet": parquet({"audio": audio, "id": range(count)}, rows_a_group=100),
        "tar": tar({f"{number}.flac": clip for number, clip in enumerate(clips)}),
    }
    cluster.put("clip.flac", clips[0])

    def ingest(kind: str, number: int) -> Callable[[], float]:
        uri = cluster.put(f"{number}.{kind}", shards[kind])

        def run() -> float:
            ingestion = client.ingest(manifest=uri, output="s3://media/out/")
            ingestion = client.wait_for_ingestion(ingestion.id)
            assert ingestion.counts.succeeded == count and ingestion.files
            return count / (ingestion.finished_at - ingestion.created_at).total_seconds()

        return run

    with cluster.running(worker := instant_worker(cluster)):
        run_jobs(cluster, 20)
        for number in range(rounds):
            ways = {"S3 objects": lambda: run_jobs(cluster, count, CLIP)}
            rates = {}
            for name, run in (ways | {kind: ingest(kind, number) for kind in shards}).items():
                before = cpu_seconds(cluster, worker)
                rates[name], spent = run(), cpu_seconds(cluster, worker)
                spent.subtract(before)
                ratio = rates[name] / rates["S3 objects"]
                print(f"{name}: {rates[name]:.1f} clips a second, {ratio:.2f}x")
                report(spent, count, "clip")
    if find_spec("daft"):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "a.parquet")).write_bytes(shards["parquet"])
            script = [sys.executable, "-m", "benchmarks.contenders.daft_script", path, folder]
            seconds = float(subprocess.check_output(script).split()[-1])
        print(f"Daft, from a local file: {count / seconds:.1f} clips a second")


@contextmanager
def _watching_memory(component: Component, what: str, count: int) -> Iterator[None]:
    sizes, is_over = [], threading.Event()

    def watch() -> None:
        while not is_over.wait(0.5):
            sizes.append(1000 * memory_of(component)[0])

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    yield
    is_over.set()
    rate, early = count / (time.perf_counter() - started), max(sizes[: len(sizes) // 4 + 1])
    print(f"{what} {count:,} rows at {rate:,.0f} a second.")
    print(f"  It held at most {early:.0f} MB in the first quarter, and {max(sizes):.0f} MB in all")


def scale(cluster: Cluster, count: int = 1_000_000) -> None:
    client, numbers = cluster.client, range(count)
    scheduler, api = (
        next(c for c in cluster.components if c.name == n) for n in ("The scheduler", "The API")
    )
    columns = {
        "audio": [{"bytes": number.to_bytes(4), "path": f"{number}.flac"} for number in numbers],
        "id": numbers,
        "reference": [f"About as many words as row {number} has in it." for number in numbers],
    }
    uri = cluster.put("million.parquet", parquet(columns, rows_a_group=10_000))
    with _watching_memory(scheduler, "The scheduler listed", count):
        ingestion = client.ingest(manifest=uri, job={"model": "unhosted"})
        eventually(lambda: not client.ingestion(ingestion.id).listing, 3600)
    assert client.pause(ingestion.id).chosen.objects == count
    with cluster.running(instant_worker(cluster)):
        job = client.wait(client.submit(cluster.put("clip.flac", *_clips(1))).id)
    with cluster.database.engine.begin() as connection:
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        connection.execute(text(_AS_IF_DONE), {"job": job.id, "id": ingestion.id})
    with tempfile.NamedTemporaryFile() as file:
        with _watching_memory(api, "The API scored and exported", count):
            file.writelines(client.export(ingestion.id, "parquet"))
        file.flush()
        assert pq.read_table(file.name, columns=["id"])["id"].to_pylist() == list(numbers)


def main() -> None:
    measures = ["throughput", "scale"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=measures)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as path,
        start_cluster(Path(path), settings=SETTINGS) as cluster,
    ):
        cluster.start(cluster.scheduler())
        if "throughput" in options.only:
            throughput(cluster, rounds=options.rounds)
        if "scale" in options.only:
            scale(cluster)


if __name__ == "__main__":
    main()
