"""Recordings joined at random from real clips, and whether a result holds each of them."""

import csv
import random
import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache

import numpy as np

from benchmarks.corpus import load_clips, read_samples
from tests.support.media import RATE, SHARED

# Letters and not words, since Japanese and Mandarin have no spaces. Another clip shares far fewer.
_FOUND = 0.5
_MIN_MATCH_LETTERS = 2
_NEAR_SECONDS = 1


@dataclass(frozen=True)
class SourceClip:
    name: str
    language: str
    text: str
    sound: np.ndarray


@dataclass(frozen=True)
class Placed:
    clip: SourceClip
    start: float
    end: float


@dataclass(frozen=True)
class Recording:
    sound: np.ndarray
    clips: list[Placed]


@cache
def source_clips():
    def load(path, language, text):
        sound = read_samples(path)
        return SourceClip(path.stem, language, text, sound / np.abs(sound).max() * 0.9)

    table = (SHARED / "multilingual/references.tsv").read_text().splitlines()
    return [load(c.path, "en", c.reference) for c in load_clips(SHARED / "speech/test-other")] + [
        load(SHARED / "multilingual" / row["file"], row["language"], row["transcript"])
        for row in csv.DictReader(table, delimiter="\t")
    ]


def random_recording(clips, seed):
    """Two to five clips, up to 26 dB apart, with gaps of up to 8 s. One in five is said again."""
    rng = random.Random(seed)
    languages = sorted({clip.language for clip in clips})
    spoken = rng.sample(languages, rng.randint(0, 2)) + ["en"] * rng.randint(0, 2) or ["en"]
    parts, placed = [], []
    for _ in range(rng.randint(2, 5)):
        language = rng.choice(spoken)
        clip = rng.choice([clip for clip in clips if clip.language == language])
        if placed and rng.random() < 0.2:
            clip = rng.choice(placed).clip
        parts.append(np.zeros(round(RATE * rng.choice([0, 0.5, 2, 8]) * rng.random()), "f4"))
        start = sum(map(len, parts)) / RATE
        parts.append(clip.sound * 10 ** -rng.uniform(0, 1.3))
        placed.append(Placed(clip, start, start + len(clip.sound) / RATE))
    return Recording(np.concatenate(parts), placed)


def share_heard(said, heard):
    """The share of the letters of `said` that are in `heard`, in the same order."""
    said, heard = (re.sub(r"[\W_]", "", text.casefold()) for text in (said, heard))
    blocks = SequenceMatcher(None, said, heard, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks if block.size >= _MIN_MATCH_LETTERS) / len(said)


def check(recording, result):
    """Says for each clip whether it was found, warned of or lost."""
    verdicts = []
    for placed in recording.clips:
        # One sentence must not count for both a clip and its repeat.
        own = _near(result.segments, [placed])
        takes = [p for p in recording.clips if p.clip is placed.clip and _near(own, [p])] or [
            placed
        ]
        heard = " ".join(segment.text for segment in _near(result.segments, takes))
        if _each_take_is_heard(placed.clip.text, len(takes), heard):
            verdicts.append("found")
        elif any(w.start is not None and _overlap(w, placed) > 0.5 for w in result.warnings):
            verdicts.append("warned of")
        else:
            verdicts.append("lost")
    return verdicts


def _each_take_is_heard(said, takes, heard):
    words = heard.split() if takes > 1 else [heard]
    shares = np.array_split(np.array(words, object), takes)
    return all(share_heard(said, " ".join(share)) >= _FOUND for share in shares)


def _near(segments, clips):
    return [
        segment
        for segment in segments
        if any(
            _overlap(segment, clip) >= min(_NEAR_SECONDS, (segment.end - segment.start) / 2)
            for clip in clips
        )
    ]


def _overlap(one, other):
    return min(one.end, other.end) - max(one.start, other.start)
