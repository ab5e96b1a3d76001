"""Pure functions that take a hint's terms from a boosted transcript into the plain one.

A boost can lead the model into a term that was not said, or halfway into one. So a term is only
taken where it is whole, and like the words that the model heard there without the boost.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from difflib import SequenceMatcher

from omnispool_worker.families.parakeet import TimedWord

_LEAST_LIKENESS = 0.6  # by difflib's ratio
_MAX_WORDS_FOR_ONE = 4
_NOT_OF_THE_TERM = re.compile(r"'s\b|\W")


def with_terms(
    plain: list[TimedWord], boosted: list[TimedWord], terms: Iterable[str]
) -> list[TimedWord]:
    spellings, words = set(map(_letters, terms)), list(plain)
    for term in (word for word in boosted if _letters(word.text) in spellings):
        near = [i for i, old in enumerate(words) if old.start <= term.end and old.end >= term.start]
        likeness, first, after = max(
            (
                (_likeness(words[first : last + 1], term), first, last + 1)
                for first in near
                for last in near
                if 0 <= last - first < _MAX_WORDS_FOR_ONE
            ),
            default=(0, 0, 0),
        )
        if likeness >= _LEAST_LIKENESS:
            words[first:after] = [replace(term, start=words[first].start, end=words[after - 1].end)]
    return words


def _likeness(old: list[TimedWord], term: TimedWord) -> float:
    spelt = "".join(_letters(word.text) for word in old)
    return SequenceMatcher(None, spelt, _letters(term.text)).ratio()


def _letters(text: str) -> str:
    return _NOT_OF_THE_TERM.sub("", text.casefold())
