"""Marks the lines that read from right to left, since most players assume the other direction."""

import unicodedata
from collections.abc import Callable

from omnispool.schemas.results import Segment

_RIGHT_TO_LEFT_LANGUAGES = {"ar", "dv", "fa", "he", "ps", "sd", "ug", "ur", "yi"}
_MARK = "\N{RIGHT-TO-LEFT MARK}"
_EMBED, _POP = "\N{RIGHT-TO-LEFT EMBEDDING}", "\N{POP DIRECTIONAL FORMATTING}"


def direction_in(segments: list[Segment], language: str | None) -> Callable[[Segment], bool]:
    """Returns a function that tells whether one of these segments reads from right to left.

    `language` is assumed for segments that name no language.
    """

    def by_its_words(segment: Segment) -> bool:
        if not _has_right_to_left_letters(segment.text):
            return False
        # The language alone cannot decide: Arabic translated into English is still marked Arabic.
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
    """Adds Unicode direction controls to a line and its label, so that both read right to left.

    The leading _MARK is for players that take a line's direction from its start, as browsers do.
    _EMBED is for those that assume left to right, as libass does. The _MARK after a label keeps a
    following Latin word or number from being ordered as part of the label.
    """
    label = f"{prefix.rstrip()}{_MARK} " if prefix else ""
    return f"{_MARK}{_EMBED}{label}{line}".rstrip() + _POP
