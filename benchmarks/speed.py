"""omnispool against the tools that people would use instead, with its queue included."""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import numpy as np
import psutil

from benchmarks.contenders import BareVllm, Contender, FasterWhisper, Omnispool, VllmServe
from benchmarks.corpus import Clip, load_clips, read_samples, word_error_rate
from benchmarks.shifts import shifted
from omnispool.models.catalogue import load_catalogue
from omnispool.runtime.processes import with_descendants
from omnispool_worker.gpus import list_gpus
from tests.support.cluster import start_cluster
from tests.support.media import wav

OURS = "omnispool"
_SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class Work:
    name: str
    paths: list[Path]
    references: list[str]
    peers: list[str]
    repeats: int = 1


def _works(clips: list[Clip], folder: Path, engine: str) -> list[Work]:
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
            ["our engine", "bare vLLM", "vllm serve", "faster-whisper"],
        ),
        Work("one recording", [joined], [" ".join(references)], ["faster-whisper"]),
        Work("two thirds silence", [sparse], [" ".join(references)], ["vllm serve"]),
        Work("one clip", [clips[typical].path], [references[typical]], [engine], repeats=5),
    ]


@contextmanager
def _alone(name: str, everyone: dict[str, Contender]) -> Iterator[None]:
    """Suspends every other contender, since even an idle one would take some CPU time."""
    pids = [pid for other, contender in everyone.items() if other != name for pid in contender.pids]
    frozen = with_descendants(map(psutil.Process, pids))
    try:
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def _compare(
    work: Work, everyone: dict[str, Contender], rounds: int, warm_up: Path, folder: Path
) -> None:
    names = [name for name in (OURS, *work.peers) if name in everyone]
    seconds, errors = defaultdict(list), defaultdict(list)
    for turn in range(rounds):
        paths = [shifted(path, turn, folder) for path in work.paths]
        # The order alternates, so that a drift in the machine's speed affects all alike.
        for name in names[:: -1 if turn % 2 else 1]:
            with _alone(name, everyone):
                everyone[name]([warm_up])
                time.sleep(_SETTLE_SECONDS)
                took, texts = everyone[name](paths)
            seconds[name].append(took)
            errors[name].append(word_error_rate(work.references, texts))
    for name in names:
        line = (
            f"{work.name:19}{name:15}{median(seconds[name]):7.2f} s "
            f"({min(seconds[name]):.2f} to {max(seconds[name]):.2f})  "
            f"WER {mean(errors[name]):5.2f}% ({' '.join(f'{rate:.2f}' for rate in errors[name])})"
        )
        if name != OURS:
            pairs = list(zip(seconds[OURS], seconds[name], strict=True))
            ratios = [theirs / ours for ours, theirs in pairs]
            line += (
                f"  ours: {median(ratios):.2f}x the speed ({min(ratios):.2f} to {max(ratios):.2f}),"
                f" {1000 * median(ours - theirs for ours, theirs in pairs):+.0f} ms"
            )
        print(line, flush=True)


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
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # All contenders stay loaded together, so each gets only a share of the GPU's memory.
        (models := folder / "models.toml").write_text(
            f'[models."{options.model}"]\nengine_cuda.gpu_memory_utilization = 0.25'
        )
        entry = load_catalogue(models).find(options.model)
        settings = {"OMNISPOOL_CATALOGUE": str(models)}
        cluster = stack.enter_context(start_cluster(folder / "stack", [entry.name], settings))
        everyone: dict[str, Contender] = {OURS: Omnispool(cluster, entry)}
        # omnispool's own kernels are for the CPU, so on a GPU its engine is the same as bare vLLM.
        engine = "our engine" if device == "cpu" else "bare vLLM"
        for name in dict.fromkeys(["bare vLLM", engine]):
            bare = BareVllm(entry, device, our_kernels=name == engine)
            everyone[name] = stack.enter_context(closing(bare))
        everyone["vllm serve"] = VllmServe(cluster, entry, device)
        everyone["faster-whisper"] = FasterWhisper(entry, device, folder / "converted")
        for contender in everyone.values():
            contender([clip.path for clip in clips[:2]])
        print(f"{entry.name} on {device}, {len(clips)} clips, medians of {options.rounds} rounds")
        for work in _works(clips, folder, engine):
            _compare(work, everyone, options.rounds * work.repeats, clips[0].path, folder)
        batch = cluster.sql("SELECT max((details->>'largest_batch')::int) FROM workers")[0][0]
        print(f"The largest batch in our engine held {batch} requests.")


if __name__ == "__main__":
    main()
