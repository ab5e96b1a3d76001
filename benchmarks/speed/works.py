"""What is transcribed, and who is compared on it."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from benchmarks.corpus import Clip, read_samples
from benchmarks.joining import joined
from tests.support.media import RATE

OURS = "omnispool"
# A large Whisper takes longer than the sound lasts on a small CPU, so it gets a sample, once.
SLOW_PEER = "turbo"
NAMES = ("clips", "recording", "sampled-clips", "sampled-recording", "silence", "one-clip")


@dataclass(frozen=True)
class Work:
    clips: list[Clip]
    contenders: list[str]  # omnispool also runs whenever one of these does
    repeats: int = 1

    @cached_property
    def seconds(self) -> float:
        return sum(len(read_samples(clip.path)) for clip in self.clips) / RATE


def _sample(clips: list[Clip], count: int) -> list[Clip]:
    """Chooses evenly by length, since Whisper spends as much on a short clip as on a long one."""
    by_length = sorted(clips, key=lambda clip: len(read_samples(clip.path)))
    chosen = {by_length[int((rank + 0.5) * len(clips) / count)] for rank in range(count)}
    return [clip for clip in clips if clip in chosen]


def make_works(clips: list[Clip], folder: Path, engine: str) -> dict[str, Work]:
    """`engine` names the contender that is our vLLM engine with no service around it."""
    # Each core gets as many clips, so that none of the peer's stands idle at the end.
    cores = len(psutil.Process().cpu_affinity())
    quarter = _sample(clips, cores * math.ceil(len(clips) / 4 / cores))
    on_vllm = ["patched-vllm", "bare-vllm", "vllm-serve"]
    works = [
        Work(clips, [OURS, "words", "transformers", *on_vllm, "faster-whisper"]),
        Work([joined(clips, folder / "all.wav")], [OURS, "words", "faster-whisper"]),
        Work(quarter, [SLOW_PEER]),
        Work([joined(quarter, folder / "quarter.wav")], [SLOW_PEER]),
        Work([joined(clips, folder / "sparse.wav", silence=2)], ["vllm-serve"]),
        Work(_sample(clips, 1), [engine], repeats=5),
    ]
    return dict(zip(NAMES, works, strict=True))
