"""Recordings of known speakers in two parts, which share no speaker.

Constants are chosen on the part `tuning` alone, so that `held-out` says what to expect of others.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import numpy as np

from benchmarks.accuracy.bench import is_a_call, with_answers
from benchmarks.accuracy.conversations import (
    MOST_SPEAKERS,
    SETTINGS,
    Conversation,
    Turn,
    mix,
    phrases_of,
)
from benchmarks.corpus import read_samples

PARTS = ("tuning", "held-out")
_TAKES = {"tuning": 2, "held-out": 1}  # of each setting and count of speakers
_FOLDERS_OF_READERS = ("speech/test-other", "speech/train-clean-100", "strangers")


def read_rttm(text: str) -> list[Turn]:
    rows = [line.split() for line in text.splitlines() if line.startswith("SPEAKER")]
    return [(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows]


def recordings(folder: Path, part: str) -> Iterator[tuple[str, str, Conversation]]:
    """Yields each one's kind and name: the folder's own, then mixes of the readers beside it."""
    number = PARTS.index(part)
    for group in _groups_that_share_speakers(folder)[number :: len(PARTS)]:
        for path, turns in group.items():
            kind = "calls" if is_a_call(path) else "meetings"
            yield kind, path.stem, Conversation(read_samples(path), turns)
    clips = defaultdict(list)
    for name in _FOLDERS_OF_READERS:
        for path in sorted((folder.parent / name).rglob("*.flac")):
            clips[path.name.partition("-")[0]].append(path)
    readers = {
        reader: [phrase for path in clips[reader] for phrase in phrases_of(read_samples(path))]
        for reader in list(clips)[number :: len(PARTS)]
    }
    counts = range(1, min(MOST_SPEAKERS, len(readers)) + 1)
    for setting, count, take in product(SETTINGS, counts, range(_TAKES[part])):
        random = np.random.default_rng([number, SETTINGS.index(setting), count, take])
        yield (
            "mixes",
            f"{setting} {count}{ascii_lowercase[take]}",
            mix(readers, count, setting, random),
        )


def _groups_that_share_speakers(folder: Path) -> list[dict[Path, list[Turn]]]:
    groups: list[dict[Path, list[Turn]]] = []
    for path, answers in with_answers(folder, ".rttm").items():
        group = {path: read_rttm(answers.read_text())}
        names = {name for _, _, name in group[path]}
        for other in groups.copy():
            if any(name in names for turns in other.values() for _, _, name in turns):
                groups.remove(other)
                group |= other
        groups.append(group)
    return sorted(groups, key=min)
