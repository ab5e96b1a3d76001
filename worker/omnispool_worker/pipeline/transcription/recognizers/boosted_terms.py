"""Pure functions that take a hint's terms from a boosted transcript into the plain one.

A boost can lead the model into a term that was not said, or halfway into one. So a term is only
taken where it is nearly whole, and like the words that the model heard there without the boost.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby, pairwise

from omnispool_worker.families.parakeet import TimedWord

_LEAST_LIKENESS = 0.6  # by difflib's ratio
_NEARLY_WHOLE = 0.8
_MAX_WORDS_FOR_ONE = 4
_NOT_OF_THE_TERM = re.compile(r"'s\b|\W")


def with_terms(
    plain: list[TimedWord], boosted: list[TimedWord], terms: Iterable[str]
) -> list[TimedWord]:
    spellings, words = {_letters(term): term for term in terms}, list(plain)
    unchanged = {_letters(word.text) for word in plain} | spellings.keys()
    boosted = [w if _letters(w.text) in unchanged else _completed(w, spellings) for w in boosted]
    for is_term, group in groupby(boosted, key=lambda word: _letters(word.text) in spellings):
        run = list(group)
        # Terms in a row are tried together first, since the model may have heard them as one word.
        if is_term and not _put_in(words, run):
            for term in run:
                _put_in(words, [term])
    return words


def _completed(word: TimedWord, spellings: dict[str, str]) -> TimedWord:
    """Finishes a term whose last letters the model has left off, as it does with silent ones."""
    letters = _letters(word.text)
    for spelling, term in spellings.items():
        if spelling.startswith(letters) and len(letters) >= _NEARLY_WHOLE * len(spelling):
            return replace(word, text=term + word.text[len(word.text.rstrip(".,;:!?")) :])
    return word


def _put_in(words: list[TimedWord], terms: list[TimedWord]) -> bool:
    """Puts the terms in place of the words of that time which are most like them, if any are."""
    near = [i for i, w in enumerate(words) if w.start <= terms[-1].end and w.end >= terms[0].start]
    likeness, first, after = max(
        (
            (_likeness(words[first : last + 1], terms), first, last + 1)
            for first in near
            for last in near
            if 0 <= last - first < _MAX_WORDS_FOR_ONE * len(terms)
        ),
        default=(0, 0, 0),
    )
    if likeness < _LEAST_LIKENESS:
        return False
    start, end = words[first].start, words[after - 1].end
    edges = [start, *(min(max(term.start, start), end) for term in terms[1:]), end]
    words[first:after] = [
        replace(term, start=a, end=b) for term, (a, b) in zip(terms, pairwise(edges), strict=True)
    ]
    return True


def _likeness(old: list[TimedWord], new: list[TimedWord]) -> float:
    one, other = ("".join(_letters(word.text) for word in each) for each in (old, new))
    return SequenceMatcher(None, one, other).ratio()


def _letters(text: str) -> str:
    return _NOT_OF_THE_TERM.sub("", text.casefold())
