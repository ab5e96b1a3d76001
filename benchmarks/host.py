"""The CPU time that the service spends outside the engine, for each clip and each window.

It is measured with a stand-in for a GPU, and with real vLLM.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.corpus import read_samples
from benchmarks.cpu_shares import cpu_seconds, report
from omnispool_cli.stack.component import Component
from omnispool_worker.samples import SPOKEN_WORDS, speech_samples
from tests.support.cluster import Cluster
from tests.support.media import RATE, encode

MODEL = "whisper-base"
_STAND_IN = """
[models.whisper-base.engine_cpu]
worker_cls = "benchmarks.stand_in.StandInWorker"
dtype = "bfloat16"  # so that features are as large as a GPU's
max_num_seqs = 128
kv_cache_memory_bytes = 4_000_000_000
"""
_UNFINISHED = "SELECT 1 FROM jobs WHERE status IN ('queued', 'running') LIMIT 1"


def _speech(seconds: float) -> np.ndarray:
    """Generates speech from the bundled sentences.

    Each sentence has another speed, or the decoder would take it for a replay.
    """
    random, parts = np.random.default_rng(0), []
    while sum(map(len, parts)) < seconds * RATE:
        sentence = speech_samples(SPOKEN_WORDS[len(parts) % len(SPOKEN_WORDS)])
        speed = (0.8, 0.9, 1, 1.1, 1.2)[len(parts) % 5] + random.uniform(-0.02, 0.02)
        parts.append(np.interp(np.arange(0, len(sentence), speed), range(len(sentence)), sentence))
    return np.concatenate(parts)[: round(seconds * RATE)].astype(np.float32)


def _inputs(cluster: Cluster, folder: Path | None) -> tuple[list[str], str]:
    """Uploads short clips and a long recording, from the folder or else of generated speech."""
    paths = sorted(folder.rglob("*.flac"))[:60] if folder else []
    sounds = [read_samples(path) for path in paths] or [_speech(8)]
    whole = np.concatenate(sounds) if paths else _speech(450)
    clips = [
        cluster.put(f"host/{number}.flac", encode("flac", "flac", sound))
        for number, sound in enumerate(sounds)
    ]
    print(f"Clips of {np.mean([len(sound) for sound in sounds]) / RATE:.1f} s on average")
    return clips, cluster.put("host/long.flac", encode("flac", "flac", np.tile(whole, 2)))


def _run(cluster: Cluster, worker: Component, uris: list[str]) -> tuple[Counter[str], list[str]]:
    """Returns each process's CPU time from the first POST to the last result, and the jobs."""
    before = cpu_seconds(cluster, worker)
    with ThreadPoolExecutor(2) as pool:
        jobs = [job.id for job in pool.map(lambda u: cluster.client.submit(u, model=MODEL), uris)]
    while cluster.sql(_UNFINISHED):
        assert worker.running, worker.log_tail(20)
        time.sleep(0.5)
    spent = cpu_seconds(cluster, worker)
    spent.subtract(before)
    assert not cluster.sql("SELECT 1 FROM jobs WHERE status = 'failed' LIMIT 1")
    return spent, jobs


def _requests(cluster: Cluster, jobs: list[str]) -> int:
    query = "SELECT sum((result #>> '{usage,engine_requests}')::int) FROM jobs WHERE id = ANY(:ids)"
    return cluster.sql(query, ids=jobs)[0][0]


def _measure(
    cluster: Cluster, worker: Component, folder: Path | None, clips: int, recordings: int
) -> float:
    """Prints the CPU times, and returns the clips a second from first POST to last result."""
    short, long = _inputs(cluster, folder)
    _run(cluster, worker, [short[n % len(short)] for n in range(16)])
    spent, jobs = _run(cluster, worker, [short[n % len(short)] for n in range(clips)])
    query = "SELECT max(finished_at) - min(created_at) FROM jobs WHERE id = ANY(:ids)"
    rate = clips / cluster.sql(query, ids=jobs)[0][0].total_seconds()
    print(f"{clips} clips in {_requests(cluster, jobs)} requests, {rate:.1f} clips a second")
    report(spent, clips, "clip")
    spent, jobs = _run(cluster, worker, [long] * recordings)
    seconds = sum(cluster.client.get(job).result.duration for job in jobs)
    # A window holds a little under 30 s, so this overstates what one costs.
    windows = round(seconds / 30)
    print(
        f"{recordings} long recording(s): {windows} x 30 s in {_requests(cluster, jobs)} requests"
    )
    report(spent, windows, "window")
    return rate


@contextmanager
def _worker(cluster: Cluster, model_file: str, **settings: object) -> Iterator[Component]:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(model_file, file=file, flush=True)
        worker = cluster.worker(MODEL, module=None, catalogue=file.name, **settings)
        with cluster.running(worker):
            yield worker


def with_stand_in(cluster: Cluster, folder: Path | None, rate: float) -> None:
    print(f"\nA stand-in engine that takes {rate:g} requests a second")
    with _worker(cluster, _STAND_IN, bench_requests=rate) as worker:
        reached = _measure(cluster, worker, folder, round(40 * min(rate, 30)), recordings=4)
    print(f"The clips kept it {reached / rate:.0%} full")


def with_real_model(cluster: Cluster, folder: Path | None) -> None:
    print(f"\nReal vLLM with {MODEL}")
    with _worker(cluster, "") as worker:
        _measure(cluster, worker, folder, 120, recordings=1)
