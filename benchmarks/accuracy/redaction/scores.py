"""Says what a redacted job left of each private detail, and how much else it hid."""

import re
from collections.abc import Iterator

from benchmarks.accuracy.redaction.recording import Detail, Part
from omnispool.schemas.results import Result, Word
from omnispool_worker.media.audio.mixing import Samples
from tests.support.media import RATE

# A detail counts as silent if at most this share of its energy is left, which is less than a digit.
_AUDIBLE_SHARE = 0.01
# A word this near to a detail is a part of it, unless the script has that word next to the detail.
_NEAR_SECONDS = 0.1
_NEVER_PRIVATE = {"and", "as", "for", "in", "of", "the", "then"}  # as in "the 3rd of May"
_LABEL = re.compile(r"\[[A-Z]+\]")


def _words(result: Result) -> Iterator[Word]:
    return (word for segment in result.segments for word in segment.words or [])


def _pieces(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", _LABEL.sub(" ", text).lower()))


def _is_within(word: Word, start: float, end: float) -> bool:
    return start <= (word.start + word.end) / 2 <= end


def _is_in(word: Word, part: Part) -> bool:
    is_public = _pieces(word.word) <= _pieces(part.neighbours)
    return not is_public and _is_within(word, part.start - _NEAR_SECONDS, part.end + _NEAR_SECONDS)


def left_in_text(detail: Detail, redacted: Result) -> list[str]:
    """Returns the words that were written for the detail and not hidden, right or misheard."""
    left = (w.word for w in _words(redacted) if any(_is_in(w, part) for part in detail.parts))
    return [word for word in left if not _pieces(word) <= _NEVER_PRIVATE]


def _share_left(original: Samples, copy: Samples, start: float, end: float) -> float:
    span = slice(round(start * RATE), round(end * RATE))
    return float((copy[span] ** 2).sum() / ((original[span] ** 2).sum() + 1e-12))


def is_audible(detail: Detail, original: Samples, copy: Samples) -> bool:
    return any(_share_left(original, copy, p.start, p.end) > _AUDIBLE_SHARE for p in detail.parts)


def other_words(details: list[Detail], plain: Result) -> list[Word]:
    """Returns the words of an unredacted transcript that belong to no detail."""
    parts = [part for detail in details for part in detail.parts]
    return [
        word
        for word in _words(plain)
        if not any(_is_in(word, part) or _is_within(word, part.start, part.end) for part in parts)
    ]


def is_hidden(word: Word, redacted: Result, original: Samples, copy: Samples) -> bool:
    """Says whether the word is gone from the text, or has lost most of its sound."""
    is_masked = any(_is_within(word, each.start, each.end) for each in redacted.redactions or [])
    return is_masked or _share_left(original, copy, word.start, word.end) < 0.5
