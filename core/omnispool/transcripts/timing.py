"""Giving times to words that the model did not write."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from omnispool.schemas.results import Word
from omnispool.text import fold


def bare(word: str) -> str:
    """Returns a word without case, accents or punctuation, for comparing spellings."""
    return "".join(filter(str.isalnum, fold(word)))


def share_time(
    spellings: Sequence[str], start: float, end: float, probability: float
) -> list[Word]:
    """Divides the time from `start` to `end` among words, in proportion to their lengths."""
    lengths = list(accumulate((len(spelling) + 1 for spelling in spellings), initial=0))
    times = (round(start + (end - start) * length / (lengths[-1] or 1), 3) for length in lengths)
    return [
        Word(word=spelling, start=first, end=last, probability=probability)
        for spelling, (first, last) in zip(spellings, pairwise(times), strict=True)
    ]
