"""What each part of the benchmark works with."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np

from benchmarks.corpus import read_samples
from benchmarks.joining import write_in_a_row
from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.jobs import Job
from tests.support.cluster import Cluster
from tests.support.media import RATE

_SOUND = (".flac", ".wav", ".ogg", ".opus", ".mp3", ".m4a")


@dataclass(frozen=True)
class Bench:
    cluster: Cluster
    entry: ModelEntry  # of the first deployed model
    conversations: Path
    scratch: Path

    def beside(self, name: str) -> Path:
        """Folders next to the conversations are used if they are there."""
        return self.conversations.parent / name

    def attempt(self, requests: Iterable[tuple[Path, dict[str, Any]]]) -> list[Job]:
        """Runs files side by side, each with its options, and returns the failed jobs too."""
        client = self.cluster.client
        jobs = [client.submit(path, **options) for path, options in requests]
        return [client.wait(job.id) for job in jobs]

    def run(self, paths: list[Path], **options: Any) -> list[Job]:
        jobs = self.attempt((path, options) for path in paths)
        if failed := [job.error for job in jobs if not job.result]:
            raise SystemExit(f"A job failed: {failed[0]}")
        return jobs

    def joined(self, name: str, clips: list[Path], pause: float = 0) -> Path:
        sounds = (np.pad(read_samples(clip), (0, round(pause * RATE))) for clip in clips)
        return write_in_a_row(sounds, self.scratch / f"{name}.wav")

    def readers(self, subset: str) -> dict[str, list[Path]]:
        """LibriSpeech's clips, by reader."""
        clips = defaultdict(list)
        for path in sorted((self.beside("speech") / subset).rglob("*.flac")):
            clips[path.name.partition("-")[0]].append(path)
        return clips

    def readers_in_turn(self) -> Path | None:
        rounds = zip(*self.readers("test-other").values(), strict=False)
        clips = [clip for of_each in rounds for clip in of_each]
        return self.joined("readers", clips, pause=0.3) if clips else None


def read_table(path: Path) -> list[dict[str, str]]:
    """Returns the rows of a TSV file, or none if it is not there."""
    lines = path.read_text().splitlines() if path.exists() else []
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def is_a_call(path: Path) -> bool:
    with av.open(str(path)) as container:
        return container.streams.audio[0].rate <= 8000


def with_answers(folder: Path, ending: str) -> dict[Path, Path]:
    """Each recording that has a file of right answers with this ending, and that file."""
    recordings = (path for path in sorted(folder.glob("*")) if path.suffix in _SOUND)
    pairs = {path: path.with_name(path.stem + ending) for path in recordings}
    return {path: answers for path, answers in pairs.items() if answers.exists()}
