"""How many words have both ends where the reference has them."""

import re
from dataclasses import dataclass
from pathlib import Path

import jiwer

from benchmarks.accuracy.bench import read_table

TOLERANCE_SECONDS = 0.2


@dataclass(frozen=True)
class TimedWord:
    text: str
    start: float
    end: float


def read_words(path: Path) -> list[TimedWord]:
    rows = read_table(path)
    words = [TimedWord(row["word"], float(row["start"]), float(row["end"])) for row in rows]
    return sorted((word for word in words if word.text != "<unk>"), key=lambda word: word.start)


def _spelling(word: TimedWord) -> str:
    return re.sub(r"[\W_]", "", word.text.lower()) or "?"


def heard_right(
    reference: list[TimedWord], found: list[TimedWord]
) -> list[tuple[TimedWord, TimedWord]]:
    """The pairs that an alignment of the two texts finds equal."""
    if not reference or not found:
        return []
    texts = (" ".join(map(_spelling, words)) for words in (reference, found))
    return [
        pair
        for run in jiwer.process_words(*texts).alignments[0]
        if run.type == "equal"
        for pair in zip(
            reference[run.ref_start_idx : run.ref_end_idx],
            found[run.hyp_start_idx : run.hyp_end_idx],
            strict=True,
        )
    ]


def share_on_time(pairs: list[tuple[TimedWord, TimedWord]]) -> float:
    """In percent."""
    errors = [max(abs(one.start - other.start), abs(one.end - other.end)) for one, other in pairs]
    return 100 * sum(round(error, 3) <= TOLERANCE_SECONDS for error in errors) / len(errors)
