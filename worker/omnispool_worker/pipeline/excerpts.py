"""Editing a segment in many places, at a cost that does not grow with the segment's length. Pure.

An edit has to match the text with its words, which reads all of both. So each edit is made in a
short excerpt, and the excerpts are joined afterwards.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from omnispool.schemas.results import Segment, Word
from omnispool.words import split_at_words

_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
# How far an edit may look back, which is enough to see whether a sentence or a title ends there.
_CHARACTERS_OF_CONTEXT = 16


@dataclass
class Excerpt:
    """Holds a part of a segment's text that begins at `offset`, and the words of that part."""

    offset: int
    text: str
    words: list[Word]


class SegmentEditor:
    """Gives excerpts to be changed in place, and then the text and the words with those changes."""

    def __init__(self, segment: Segment) -> None:
        self._text, words = segment.text, segment.words or []
        self._word_starts = _word_starts(self._text, words)
        self._unread_words = list(words) if self._word_starts else []
        self._excerpt = Excerpt(len(self._text), "", [])
        self._finished: list[Excerpt] = []  # from right to left

    @property
    def has_words(self) -> bool:
        """Says whether the segment has words that match its text. If not, no excerpt has any."""
        return bool(self._word_starts)

    def excerpts(self, starts: Sequence[int]) -> Iterator[Excerpt]:
        """Yields an excerpt for each edit, given where they start, from the last to the first.

        In that order no edit moves the place of one that is still to be made.
        """
        for start, start_of_previous in pairwise([*reversed(starts), 0]):
            self._extend_back_to(max(0, start_of_previous - _CHARACTERS_OF_CONTEXT))
            yield self._excerpt
            self._finish_beyond(start)

    def edited(self) -> tuple[str, list[Word]]:
        """Returns the whole text and all the words."""
        self._extend_back_to(0)
        parts = [self._excerpt, *reversed(self._finished)]
        return "".join(part.text for part in parts), [word for part in parts for word in part.words]

    def _extend_back_to(self, position: int) -> None:
        excerpt = self._excerpt
        if self.has_words:
            first = bisect_right(self._word_starts, position) - 1 if position else 0
            position = self._word_starts[first]
            excerpt.words = self._unread_words[first:] + excerpt.words
            del self._unread_words[first:]
        excerpt.text = self._text[position : excerpt.offset] + excerpt.text
        excerpt.offset = position

    def _finish_beyond(self, position: int) -> None:
        """An earlier edit may remove the punctuation after it, but stops at the next word."""
        excerpt = self._excerpt
        next_word = _LETTER_OR_DIGIT.search(excerpt.text, position - excerpt.offset)
        if next_word is None:
            return
        cut, count = next_word.end(), 0
        if self.has_words:
            starts = _word_starts(excerpt.text, excerpt.words)
            count = bisect_right(starts, next_word.start())
            cut = [*starts, len(excerpt.text)][count]
        self._finished.append(
            Excerpt(excerpt.offset + cut, excerpt.text[cut:], excerpt.words[count:])
        )
        excerpt.text, excerpt.words = excerpt.text[:cut], excerpt.words[:count]


def _word_starts(text: str, words: list[Word]) -> list[int]:
    pieces = split_at_words(text, [word.word for word in words]) if words else None
    return list(accumulate(map(len, pieces[:-1]), initial=0)) if pieces else []
