"""Word and character errors against a reference."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from rapidfuzz.distance import Levenshtein

from omnispool.runtime.limited_processes import Limits, call_in_limited_process
from omnispool.schemas.ingestions import Ingestion, ObjectOutcome, Scores

_LONE_APOSTROPHE = re.compile(r"(?<!\w)'|'(?!\w)")
_SPEAKER_LABEL = re.compile(r"(?m)^\[.*?\] ")
# Edit distance takes time in proportion to the product of the lengths, and holds the GIL. So two
# texts that are both longer than this are compared in a subprocess, under `_LIMITS`.
_SHORT_CHARACTERS = 10_000
_LIMITS = Limits(cpu_seconds=600, memory_bytes=1024**3)


class _WithoutPunctuation(dict[int, str]):
    """A `str.translate` table that turns punctuation into spaces. Entries are added on demand."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        is_dropped = unicodedata.category(character)[0] in "PS" and character != "'"
        self[code] = "'" if character in "’ʼ" else " " if is_dropped else character
        return self[code]


_WITHOUT_PUNCTUATION = _WithoutPunctuation()


def normalise(text: str) -> str:
    """Returns the text as it is compared. docs/datasets.md states these rules."""
    plain = unicodedata.normalize("NFKC", text).lower().translate(_WITHOUT_PUNCTUATION)
    return " ".join(_LONE_APOSTROPHE.sub(" ", plain).split())


def spoken_text(outcome: ObjectOutcome, ingestion: Ingestion) -> str:
    """Returns a row's text without the labels of its speakers."""
    has_labels = outcome.speakers or ingestion.job.get("channels") == "split"
    return _SPEAKER_LABEL.sub("", outcome.text or "") if has_labels else outcome.text or ""


@dataclass(frozen=True)
class Errors:
    """Counts the edits from some references to their transcripts, and the references' lengths."""

    word_errors: int = 0
    words: int = 0
    character_errors: int = 0
    characters: int = 0
    rows: int = 0

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(*(value + getattr(other, name) for name, value in vars(self).items()))

    @property
    def wer(self) -> float:
        return self.word_errors / max(1, self.words)

    @property
    def cer(self) -> float:
        return self.character_errors / max(1, self.characters)

    def as_scores(self) -> Scores | None:
        return Scores(wer=self.wer, cer=self.cer, rows=self.rows) if self.rows else None


def errors_of(outcome: ObjectOutcome, ingestion: Ingestion) -> Errors:
    if outcome.status != "succeeded":
        return Errors()
    reference = outcome.metadata.get(ingestion.reference_column or "")
    return count_errors(reference, spoken_text(outcome, ingestion))


def count_errors(reference: Any, transcript: str) -> Errors:
    """Returns one row's errors. The row is not counted if its reference is not text or a number."""
    if not isinstance(reference, str | int | float):
        return Errors()
    texts = str(reference), transcript
    if min(map(len, texts)) <= _SHORT_CHARACTERS:
        return Errors(*_distances(*texts), rows=1)
    return Errors(*call_in_limited_process(_LIMITS, _distances, *texts), rows=1)


def _distances(reference: str, transcript: str) -> tuple[int, int, int, int]:
    right, written = normalise(reference), normalise(transcript)
    words = right.split()
    # `score_hint` starts the search in a narrow band, which is far quicker for long, similar texts.
    return (
        Levenshtein.distance(words, written.split(), score_hint=1),
        len(words),
        Levenshtein.distance(right, written, score_hint=1),
        len(right),
    )
