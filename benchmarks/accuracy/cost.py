"""What speakers cost over the plain transcript, and how that grows with length."""

import json
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import soundfile

from benchmarks.accuracy.bench import Bench, with_answers
from benchmarks.corpus import read_samples
from benchmarks.timing import memory_of, timed
from tests.support.media import RATE, SAMPLE

_ROUNDS = 3
_OPTIONS = {"plain": {}, "speakers": {"speakers": True}}
# About as many words as are said in a window.
_SCRIPT = json.dumps(
    {
        "say": "When the ferry had left, we walked along the harbour wall and talked about the "
        "summer. Nobody wanted to go home yet, so Anna suggested a small restaurant behind the "
        "market. It was closed, of course, but its owner saw us waiting in the rain, unlocked the "
        "door, and cooked whatever he could find. I still remember that soup, and how quiet the "
        "town became after midnight."
    }
)


def _recording(bench: Bench) -> Path:
    conversations = [
        *with_answers(bench.conversations, ".rttm"),
        *with_answers(bench.conversations, ".words.tsv"),
    ]
    return bench.readers_in_turn() or max(conversations, key=lambda path: path.stat().st_size)


def run(bench: Bench) -> None:
    print(f"\nTime from the first POST to the last result, as medians of {_ROUNDS} rounds")
    works = {"one recording": [_recording(bench)]}
    if clips := [clips[:3] for clips in bench.readers("test-other").values()]:
        works["short clips"] = [clip for of_reader in clips for clip in of_reader]
    bench.run([SAMPLE] * 8, speakers=True)  # so that every helper has loaded its models
    for work, paths in works.items():
        seconds = defaultdict(list)
        for turn in range(_ROUNDS):
            for name in list(_OPTIONS)[:: -1 if turn % 2 else 1]:
                seconds[name].append(timed(partial(bench.run, paths, **_OPTIONS[name]))[0])
        ratios = np.divide(seconds["speakers"], seconds["plain"])
        print(
            f"  {work}: plain {median(seconds['plain']):.1f} s, with speakers "
            f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def _write_repeated(path: Path, sound: np.ndarray, hours: float) -> None:
    """Each repeat is cut differently and has its own noise, so that no two windows are equal."""
    random, left = np.random.default_rng(0), round(hours * 3600 * RATE)
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as output:
        while left:
            part = sound[random.integers(10 * RATE) :][:left]
            output.write(part * random.uniform(0.5, 1) + random.normal(0, 0.001, len(part)))
            left -= len(part)


def run_long(bench: Bench, hours: float) -> None:
    print("\nSpeakers in a long recording, with real helper models and a scripted engine")
    cluster, sound = bench.cluster, read_samples(_recording(bench))
    figures = []
    for length in (hours / 10, hours):
        _write_repeated(path := bench.scratch / "long.flac", sound, length)
        cluster.s3.upload_file(str(path), "media", path.name)
        with cluster.running(worker := cluster.worker(bench.entry.name)):
            bench.run([SAMPLE] * 8, speakers=True)
            started, most = time.monotonic(), 0.0
            job = cluster.client.submit(f"s3://media/{path.name}", speakers=True, hint=_SCRIPT)
            while not cluster.sql(
                "SELECT FROM jobs WHERE id = :id AND finished_at > created_at", id=job.id
            ):
                most = max(most, memory_of(worker)[0])
                time.sleep(0.5)
            figures.append((time.monotonic() - started, most))
        job = cluster.client.get(job.id)
        found = f"{len(job.result.speakers)} speakers" if job.result else job.error
        print(f"  {length:g} h: {figures[-1][0]:.0f} s, {most:.2f} GB, {found}")
    time_ratio, memory_ratio = np.divide(figures[1], figures[0])
    print(f"  Ten times the length: {time_ratio:.1f}x the time, {memory_ratio:.2f}x the memory")
