"""The cost of everything around the engine, which sets the pace once the engine is on a GPU."""

import argparse
import asyncio
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.cpu_shares import cpu_seconds, report
from benchmarks.first_token import first_token
from benchmarks.host import with_real_model, with_stand_in
from benchmarks.omni_inputs import omni_inputs
from benchmarks.timing import median_ms, memory_of
from omnispool_cli.stack.component import Component
from tests.support.cluster import QUICK_SETTINGS, Cluster, eventually, start_cluster
from tests.support.media import RATE, encode, speech

SETTINGS = {"OMNISPOOL_CATALOGUE": QUICK_SETTINGS["OMNISPOOL_CATALOGUE"]}
CLIP = "s3://media/clip.flac"


def instant_worker(cluster: Cluster, **settings: object) -> Component:
    return cluster.worker(module="benchmarks.instant_worker", **settings)


def run_jobs(cluster: Cluster, count: int, uri: str = CLIP) -> float:
    """Runs the jobs and returns jobs a second, from the first POST to the last stored result."""
    started = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        jobs = list(pool.map(lambda _: cluster.client.submit(uri), range(count)))
    cluster.client.wait(jobs[-1].id)
    eventually(
        lambda: not cluster.sql("SELECT 1 FROM jobs WHERE status IN ('queued', 'running') LIMIT 1")
    )
    seconds = time.perf_counter() - started
    assert not cluster.sql("SELECT 1 FROM jobs WHERE status = 'failed' LIMIT 1")
    return count / seconds


def throughput(cluster: Cluster, count: int = 500) -> None:
    with cluster.running(worker := instant_worker(cluster)):
        run_jobs(cluster, 20)
        before = cpu_seconds(cluster, worker)
        rate, spent = run_jobs(cluster, count), cpu_seconds(cluster, worker)
    spent.subtract(before)
    print(f"8 s clips, with an engine that answers at once: {rate:.1f} jobs a second")
    report(spent, count, "job")


def waiters(cluster: Cluster, count: int = 500) -> None:
    def submit() -> str:
        return cluster.client.submit(CLIP, model="unhosted").id

    def transactions_in(seconds: float) -> int:
        query = "SELECT sum(xact_commit + xact_rollback) FROM pg_stat_database"
        before = cluster.sql(query)[0][0]
        time.sleep(seconds)
        return cluster.sql(query)[0][0] - before

    async def with_waiters(ids: list[str]) -> tuple[int, float]:
        connections = []
        for job_id in ids:
            reader, writer = await asyncio.open_connection(
                "127.0.0.1", int(cluster.url.rpartition(":")[2])
            )
            head = f"GET /v1/jobs/{job_id}?wait=60 HTTP/1.1\r\nHost: a\r\n"
            writer.write(f"{head}Authorization: Bearer {cluster.key}\r\n\r\n".encode())
            connections.append((asyncio.ensure_future(reader.readline()), writer))
        # Let the waiters' first queries pass. Postgres counts a transaction up to 10 s late.
        await asyncio.sleep(25)
        measured = await asyncio.to_thread(lambda: (transactions_in(4), median_ms(submit)))
        assert not any(reply.done() for reply, _ in connections)
        return measured

    ids = [submit() for _ in range(count)]
    time.sleep(11)
    idle = transactions_in(4), median_ms(submit)
    busy = asyncio.run(with_waiters(ids))
    print(f"{count} waiting clients: {busy[0]} transactions in 4 s against {idle[0]} with none;")
    print(f"  submitting takes {busy[1]:.1f} ms against {idle[1]:.1f} ms, {busy[1] / idle[1]:.2f}x")
    cluster.sql("DELETE FROM jobs WHERE model = 'unhosted'")


def scaling(cluster: Cluster, delay: float) -> None:
    rates = {}
    for count in (1, 2, 4):
        with cluster.running(*(instant_worker(cluster, bench_delay=delay) for _ in range(count))):
            run_jobs(cluster, 10 * count)
            psutil.cpu_percent()
            # Jobs end in waves, so a run lasts about a minute to make the last wave negligible.
            rates[count] = run_jobs(cluster, round(600 / delay) * count)
            busy = psutil.cpu_percent()
        print(
            f"{count} worker(s) with a delay of {delay:g} s: {rates[count]:.1f} jobs a second, "
            f"{rates[count] / count / rates[1]:.0%} of linear, with the cores {busy:.0f}% busy"
        )


def memory(cluster: Cluster) -> None:
    with cluster.running(worker := instant_worker(cluster)):
        sizes = []
        for count in (1000, 9000):
            run_jobs(cluster, count, "s3://media/short.flac")
            sizes.append(1000 * memory_of(worker)[0])
    print(
        f"A worker: {sizes[0]:.0f} MB after 1,000 jobs, {sizes[1]:.0f} MB after 10,000, "
        f"{sizes[1] / sizes[0]:.2f}x"
    )


def main() -> None:
    measures = {
        "stand-in": lambda cluster: with_stand_in(cluster, options.clips, options.rate),
        "real": lambda cluster: with_real_model(cluster, options.clips),
        "omni": lambda _cluster: omni_inputs(),
        "first-token": first_token,
        "throughput": throughput,
        "waiters": waiters,
        "scaling": lambda cluster: scaling(cluster, options.delay),
        "memory": memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    parser.add_argument("--delay", type=float, default=2, help="of the engine, for scaling")
    parser.add_argument("--rate", type=float, default=15, help="the stand-in's requests a second")
    parser.add_argument("--clips", type=Path, help="FLAC files; without any, speech is generated")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as path,
        start_cluster(Path(path), settings=SETTINGS) as cluster,
    ):
        cluster.start(cluster.scheduler())
        cluster.put("clip.flac", encode("flac", "flac", np.resize(speech(), 8 * RATE)))
        cluster.put("short.flac", encode("flac", "flac", speech()[:RATE]))
        for name in options.only:
            measures[name](cluster)


if __name__ == "__main__":
    main()
