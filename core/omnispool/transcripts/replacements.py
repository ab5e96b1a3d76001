"""Applying a job's `replacements` to whole words, in any letter case, and keeping their times."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from omnispool.schemas.results import Segment, Word
from omnispool.text import UNSPACED, join_phrases
from omnispool.transcripts.excerpts import SegmentEditor
from omnispool.transcripts.timing import share_time
from omnispool.words import (
    ends_a_sentence,
    ends_with_a_title,
    split_at_words,
    split_into_tokens,
    split_words,
)

# A phrase may straddle two segments that are no further apart than this.
LONGEST_PAUSE_SECONDS = 1.5
# This much text before a full stop is read to see whether it ends a title, such as "Messrs."
_TITLE_CHARACTERS = 16
# Where a token is split, so that a part of it can be replaced: before 's ("Koon's"), after a French
# elision ("l'avion"), and between the characters of unspaced scripts. "don't" stays whole.
_INSIDE_A_TOKEN = re.compile(
    rf"(?i)(?=['’]s$)|(?<=^[cdjlmnst]['’])|(?<={UNSPACED.pattern})|(?={UNSPACED.pattern})"
)


class _Token(NamedTuple):
    folded: str
    start: int
    end: int


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


class _Match(NamedTuple):
    first: int  # the index of the match's first token
    after: int
    new_text: str


@dataclass
class _Chain:
    """Segments to be merged because phrases straddle them.

    `last_tokens` is the end of their text, where a phrase that runs into the next one may begin.
    """

    segments: list[Segment]
    end: float
    last_tokens: list[str]


def _tokens(text: str) -> list[_Token]:
    """Splits a text into the units that are matched: words, and most punctuation.

    Commas, hyphens and a title's full stop are left out. In a script without spaces, each character
    is a unit.
    """
    pieces = [p for token in split_into_tokens(text) for p in _INSIDE_A_TOKEN.split(token) if p]
    return [
        _Token(
            unicodedata.normalize("NFC", piece).casefold().replace("’", "'"), end - len(piece), end
        )
        for piece, end in zip(pieces, accumulate(map(len, pieces)), strict=True)
        if piece.strip() not in ("", ",", "-")
        and not (piece == "." and ends_with_a_title(text[max(0, end - _TITLE_CHARACTERS) : end]))
    ]


def _folded(text: str) -> list[str]:
    return [token.folded for token in _tokens(text)]


def has_a_phrase(replacements: dict[str, str]) -> bool:
    """Says whether any text to replace is several words, and so may straddle two segments."""
    return any(len(_tokens(text)) > 1 for text in replacements)


class Replacer:
    def __init__(self, replacements: dict[str, str]) -> None:
        self._openings: set[tuple[str, ...]] = set()  # every proper prefix of each phrase
        self._new_text: dict[tuple[str, ...], str] = {}
        # For each token, the lengths in tokens of the phrases that begin with it.
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)
        for phrase, new_text in replacements.items():
            key = tuple(_folded(phrase))
            self._new_text[key] = " ".join(new_text.split())
            self._lengths[key[0]].add(len(key))
            self._openings.update(key[:length] for length in range(1, len(key)))
        self._longest = max(map(len, self._new_text), default=0)

    def apply(self, segments: list[Segment]) -> list[Segment]:
        """Returns the segments with the replacements made, and without any that are left empty."""
        replaced = map(self.apply_within, self._with_phrases_whole(segments))
        return [segment for segment in replaced if segment.text]

    def apply_within(self, segment: Segment) -> Segment:
        return _edited(segment, list(self._edits(segment.text)))

    def straddles(self, before: Segment, after: Segment) -> bool:
        """Says whether a phrase begins in one segment and ends in the next."""
        is_close = after.start - before.end <= LONGEST_PAUSE_SECONDS
        return is_close and self._straddles(_folded(before.text), _folded(after.text))

    def may_go_on(self, segment: Segment) -> bool:
        """Says whether the segment ends with the beginning of a phrase."""
        folded = tuple(_folded(segment.text)[-self._longest :])
        return any(folded[index:] in self._openings for index in range(len(folded)))

    def _straddles(self, before: list[str], after: list[str]) -> bool:
        matches = self._matches(before + after)
        return any(match.first < len(before) < match.after for match in matches)

    def _with_phrases_whole(self, segments: list[Segment]) -> list[Segment]:
        """Joins each two segments that a phrase straddles."""
        chains: list[_Chain] = []
        latest: dict[int | None, _Chain] = {}  # each audio channel's most recent chain
        for segment in segments:
            chain, tokens = latest.get(segment.channel), _folded(segment.text)
            if (
                chain
                and segment.start - chain.end <= LONGEST_PAUSE_SECONDS
                and self._straddles(chain.last_tokens, tokens)
            ):
                chain.segments.append(segment)
                chain.end = max(chain.end, segment.end)
                chain.last_tokens = self._unsettled(chain.last_tokens + tokens)
            else:
                latest[segment.channel] = _Chain([segment], segment.end, tokens)
                chains.append(latest[segment.channel])
        return list(map(_as_one_segment, chains))

    def _unsettled(self, tokens: list[str]) -> list[str]:
        """Returns only the last tokens, whose matches could still change when more text follows."""
        first = max(0, len(tokens) - self._longest)
        cut_in_two = (m.first for m in self._matches(tokens) if m.first < first < m.after)
        return tokens[next(cut_in_two, first) :]

    def _edits(self, text: str) -> Iterator[_Edit]:
        tokens = _tokens(text)
        for first, after, new_text in self._matches([token.folded for token in tokens]):
            yield _Edit(tokens[first].start, tokens[after - 1].end, new_text)

    def _matches(self, tokens: list[str]) -> Iterator[_Match]:
        """Yields matches from left to right. The longest phrase wins, and matches never overlap."""
        done = 0
        for index, token in enumerate(tokens):
            for length in sorted(self._lengths.get(token, []), reverse=True):
                phrase = tuple(tokens[index : index + length])
                if index >= done and phrase in self._new_text:
                    done = index + len(phrase)
                    yield _Match(index, done, self._new_text[phrase])


def _as_one_segment(chain: _Chain) -> Segment:
    first, *others = chain.segments
    if not others:
        return first
    text = join_phrases([segment.text for segment in chain.segments])
    words = [word for segment in chain.segments for word in segment.words or []] or None
    return first.model_copy(update={"end": chain.end, "text": text, "words": words})


def _edited(segment: Segment, edits: list[_Edit]) -> Segment:
    if not edits:
        return segment
    editor = SegmentEditor(segment)
    excerpts = editor.excerpts([edit.start for edit in edits])
    for excerpt, (start, end, new_text) in zip(excerpts, reversed(edits), strict=True):
        edit = _Edit(start - excerpt.offset, end - excerpt.offset, new_text)
        if not edit.text:
            edit = _widened_for_removal(excerpt.text, edit)
        excerpt.words = _edited_words(excerpt.text, excerpt.words, edit)
        excerpt.text = excerpt.text[: edit.start] + edit.text + excerpt.text[edit.end :]
    text, words = editor.edited()
    changes = {"text": text.strip(), "words": words if editor.has_words else segment.words}
    return segment.model_copy(update=changes)


def _widened_for_removal(text: str, edit: _Edit) -> _Edit:
    """Widens the removal of a word to the punctuation and space that would be left dangling."""
    before, after = text[: edit.start], text[edit.end :]
    opens_a_sentence = not before or ends_a_sentence(before)
    rest = after.lstrip(",.!?… " if opens_a_sentence else ", ")
    if opens_a_sentence or rest[:1].isalnum():
        return edit._replace(end=len(text) - len(rest))
    return edit._replace(start=len(before.rstrip(", ")))


def _edited_words(text: str, words: list[Word], edit: _Edit) -> list[Word]:
    pieces = split_at_words(text, [word.word for word in words])
    if not words or not pieces:
        return words
    ends = list(accumulate(map(len, pieces)))
    touched = [
        i for i, end in enumerate(ends) if end > edit.start and end - len(pieces[i]) < edit.end
    ]
    first, after = touched[0], touched[-1] + 1
    start = ends[first] - len(pieces[first])
    new_text = text[start : edit.start] + edit.text + text[edit.end : ends[after - 1]]
    spellings = [
        piece.strip()
        for piece in split_words(new_text)
        if edit.text or any(map(str.isalnum, piece))
    ]
    return [*words[:first], *_timed(spellings, words[first:after]), *words[after:]]


def _timed(spellings: list[str], old: list[Word]) -> list[Word]:
    """Gives new words the times of the old ones: one for one, or else shared out by length."""
    if len(spellings) == len(old):
        return [w.model_copy(update={"word": new}) for w, new in zip(old, spellings, strict=True)]
    probability = min(word.probability for word in old)
    return share_time(spellings, old[0].start, old[-1].end, probability)
