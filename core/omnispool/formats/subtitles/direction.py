"""Marks the lines that read from right to left, since most players assume the other direction."""

import unicodedata
from collections.abc import Callable

from omnispool.schemas.results import Segment

_RIGHT_TO_LEFT_LANGUAGES = {"ar", "dv", "fa", "he", "ps", "sd", "ug", "ur", "yi"}
_MARK = "\N{RIGHT-TO-LEFT MARK}"
_EMBED, _POP = "\N{RIGHT-TO-LEFT EMBEDDING}", "\N{POP DIRECTIONAL FORMATTING}"


def direction_in(segments: list[Segment], language: str | None) -> Callable[[Segment], bool]:
    """Returns a function that tells whether one of these segments reads from right to left.

    `language` is that of the segments that have none.
    """

    def by_its_words(segment: Segment) -> bool:
        if not _has_right_to_left_letters(segment.text):
            return False
        # The letters are checked first, since a translated segment keeps the spoken language.
        if (segment.language or language) in _RIGHT_TO_LEFT_LANGUAGES:
            return True
        words = list(filter(_has_letters, segment.text.split()))
        return 2 * sum(map(_has_right_to_left_letters, words)) >= len(words)

    # A segment without letters, such as a year, takes the direction of the majority.
    votes = [by_its_words(segment) for segment in segments if _has_letters(segment.text)]
    is_usual = 2 * sum(votes) > len(votes)
    return lambda segment: by_its_words(segment) if _has_letters(segment.text) else is_usual


def _has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))


def _has_right_to_left_letters(text: str) -> bool:
    letters = filter(str.isalpha, set(text))
    return not text.isascii() and any(unicodedata.bidirectional(c) in ("R", "AL") for c in letters)


def marked_right_to_left(line: str, prefix: str = "") -> str:
    """Returns a line, after its label if any, so that players order it from the right.

    The first mark is for players that take a line's direction from its start, as browsers do. The
    embedding is for those that always start from the left, as libass does. The mark after a label
    keeps a Latin word or a number that follows from joining the label's left-to-right run.
    """
    label = f"{prefix.rstrip()}{_MARK} " if prefix else ""
    return f"{_MARK}{_EMBED}{label}{line}".rstrip() + _POP
