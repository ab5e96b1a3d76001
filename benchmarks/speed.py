"""omnispool against the tools that people would use instead, with its queue included."""

import argparse
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import contenders
from benchmarks.corpus import Clip, load_clips, read_samples, word_error_rate
from omnispool.catalogue import load_catalogue
from omnispool_worker.gpus import list_gpus
from tests.support.cluster import start_cluster
from tests.support.media import wav

OURS = "omnispool"


@dataclass(frozen=True)
class Work:
    name: str
    paths: list[Path]
    references: list[str]
    peers: list[str]
    repeats: int = 1


def _works(clips: list[Clip], folder: Path) -> list[Work]:
    sounds = [read_samples(clip.path) for clip in clips]
    (joined := folder / "joined.wav").write_bytes(wav(np.concatenate(sounds)))
    (sparse := folder / "sparse.wav").write_bytes(
        wav(np.concatenate([np.pad(s, (0, 2 * len(s))) for s in sounds]))
    )
    references = [clip.reference for clip in clips]
    typical = sorted(zip(map(len, sounds), range(len(clips)), strict=True))[len(clips) // 2][1]
    return [
        Work(
            "clips",
            [clip.path for clip in clips],
            references,
            ["bare vLLM", "vllm serve", "faster-whisper"],
        ),
        Work("one recording", [joined], [" ".join(references)], ["faster-whisper"]),
        Work("two thirds silence", [sparse], [" ".join(references)], ["vllm serve"]),
        Work("one clip", [clips[typical].path], [references[typical]], ["bare vLLM"], repeats=5),
    ]


def _compare(
    work: Work, runners: dict[str, Callable[[list[Path]], contenders.Run]], rounds: int
) -> None:
    names, seconds, errors = [OURS, *work.peers], defaultdict(list), {}
    for turn in range(rounds * work.repeats):
        # In turn and in changing order, so that a machine's moods fall on all alike.
        for name in names[:: -1 if turn % 2 else 1]:
            took, texts = runners[name](work.paths)
            seconds[name].append(took)
            errors[name] = word_error_rate(work.references, texts)
    ours = statistics.median(seconds[OURS])
    for name in names:
        median, spread = (
            statistics.median(seconds[name]),
            f"{min(seconds[name]):.2f} to {max(seconds[name]):.2f}",
        )
        against = (
            ""
            if name == OURS
            else f"  ours: {median / ours:.2f}x the speed, {1000 * (ours - median):+.0f} ms"
        )
        print(
            f"{work.name:19}{name:15}{median:7.2f} s ({spread})  WER {errors[name]:5.2f}%{against}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="English clips, laid out as in LibriSpeech")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clips", type=int, default=60, help="how many to use")
    options = parser.parse_args()
    if len(clips := load_clips(options.folder)[: options.clips]) < 2:
        parser.error(f"{options.folder} has no clips with transcripts. Set CLIPS=folder.")
    device = "cuda" if list_gpus() else "cpu"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Three engines stay loaded at once.
        (models := folder / "models.toml").write_text(
            f'[models."{options.model}"]\nengine_cuda.gpu_memory_utilization = 0.25'
        )
        entry = load_catalogue(models).find(options.model)
        with start_cluster(
            folder / "stack", [entry.name], {"OMNISPOOL_CATALOGUE": str(models)}
        ) as cluster:
            ours = contenders.Omnispool(cluster, entry)
            with closing(contenders.BareVllm(entry, device)) as bare:
                runners = {
                    OURS: ours,
                    "bare vLLM": bare,
                    "vllm serve": contenders.VllmServe(cluster, entry, device),
                    "faster-whisper": contenders.FasterWhisper(entry, device, folder / "converted"),
                }
                for runner in runners.values():
                    runner([clip.path for clip in clips[:2]])
                print(f"{entry.name} on {device}, {len(clips)} clips, median of {options.rounds}")
                for work in _works(clips, folder):
                    _compare(work, runners, options.rounds)
            batch = cluster.sql("SELECT max((details->>'largest_batch')::int) FROM workers")[0][0]
            print(f"The largest batch in our engine held {batch} requests.")


if __name__ == "__main__":
    main()
