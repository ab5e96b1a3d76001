"""Making many edits to a segment, each at a cost that is independent of the segment's length.

An edit has to match the text with its timed words, which reads all of both. So each edit is made in
a short excerpt, and the excerpts are joined afterwards.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from omnispool.schemas.results import Segment, Word
from omnispool.words import split_at_words

_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
# An excerpt includes at least this many characters before an edit, which is enough to see whether a
# sentence or a title such as "Dr." ends there.
_CHARACTERS_OF_CONTEXT = 16


@dataclass
class Excerpt:
    """A part of a segment's text that begins at `offset`, with its timed words."""

    offset: int
    text: str
    words: list[Word]


class SegmentEditor:
    """Hands out excerpts of a segment to be edited in place, and then joins them."""

    def __init__(self, segment: Segment) -> None:
        self._text, words = segment.text, segment.words or []
        self._word_starts = _word_starts(self._text, words)
        self._unread_words = list(words) if self._word_starts else []
        self._excerpt = Excerpt(len(self._text), "", [])
        # The excerpts that no further edit can change, starting from the end of the text.
        self._finished: list[Excerpt] = []

    @property
    def has_words(self) -> bool:
        """Whether the segment's timed words match its text. If not, excerpts have no words."""
        return bool(self._word_starts)

    def excerpts(self, starts: Sequence[int]) -> Iterator[Excerpt]:
        """Yields an excerpt for the edit at each of `starts`, from the last to the first.

        In that order, no edit shifts the position of one that is still to be made.
        """
        for start, start_of_previous in pairwise([*reversed(starts), 0]):
            self._extend_back_to(max(0, start_of_previous - _CHARACTERS_OF_CONTEXT))
            yield self._excerpt
            self._finish_beyond(start)

    def edited(self) -> tuple[str, list[Word]]:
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
        """Sets aside the end of the excerpt, which the remaining edits cannot touch.

        An edit before `position` may remove the punctuation that follows it, but not the next word.
        """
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
