"""A job's `replacements`: whole words changed in any letter case, with their times kept. Pure."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from omnispool.schemas.results import Segment, Word
from omnispool.text import UNSPACED, join_phrases
from omnispool.words import (
    ends_a_sentence,
    ends_with_a_title,
    split_at_words,
    split_into_tokens,
    split_words,
)

# A phrase may straddle two segments that are no further apart than this.
LONGEST_PAUSE_SECONDS = 1.5
# "Koon's" holds the word "Koon", and "l'avion" the word "avion", but "don't" has no "don".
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


def _tokens(text: str) -> list[_Token]:
    """Words, and punctuation that counts. In a script without spaces, each character is one."""
    pieces = [p for token in split_into_tokens(text) for p in _INSIDE_A_TOKEN.split(token) if p]
    return [
        _Token(
            unicodedata.normalize("NFC", piece).casefold().replace("’", "'"), end - len(piece), end
        )
        for piece, end in zip(pieces, accumulate(map(len, pieces)), strict=True)
        if piece.strip() not in ("", ",", "-")
        and not (piece == "." and ends_with_a_title(text[:end]))
    ]


class Replacer:
    """Holds a job's replacements, ready to be looked up."""

    def __init__(self, replacements: dict[str, str]) -> None:
        self._openings: set[tuple[str, ...]] = set()  # each phrase's, short of the whole
        self._new_text: dict[tuple[str, ...], str] = {}
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)  # by a phrase's first token
        for phrase, new_text in replacements.items():
            key = tuple(token.folded for token in _tokens(phrase))
            self._new_text[key] = " ".join(new_text.split())
            self._lengths[key[0]].add(len(key))
            self._openings.update(key[:length] for length in range(1, len(key)))

    def apply(self, segments: list[Segment]) -> list[Segment]:
        """Returns the segments with the replacements made, and without any that are left empty."""
        whole = self._with_phrases_whole(segments)
        replaced = (_edited(segment, list(self._edits(segment.text))) for segment in whole)
        return [segment for segment in replaced if segment.text]

    def straddles(self, before: Segment, after: Segment) -> bool:
        """Says whether a phrase begins in one segment and ends in the next."""
        if after.start - before.end > LONGEST_PAUSE_SECONDS:
            return False
        edits = self._edits(join_phrases([before.text, after.text]))
        return any(edit.start < len(before.text) < edit.end for edit in edits)

    def may_go_on(self, segment: Segment) -> bool:
        """Says whether the segment ends with the beginning of a phrase."""
        folded = tuple(token.folded for token in _tokens(segment.text))
        return any(folded[index:] in self._openings for index in range(len(folded)))

    def _with_phrases_whole(self, segments: list[Segment]) -> list[Segment]:
        """Joins each two segments that a phrase straddles."""
        joined: list[Segment] = []
        latest: dict[int | None, int] = {}  # each channel's place in the list
        for segment in segments:
            before = joined[latest[segment.channel]] if segment.channel in latest else None
            if before and self.straddles(before, segment):
                text = join_phrases([before.text, segment.text])
                words = [*(before.words or []), *(segment.words or [])] or None
                whole = {"end": max(before.end, segment.end), "text": text, "words": words}
                joined[latest[segment.channel]] = before.model_copy(update=whole)
            else:
                latest[segment.channel] = len(joined)
                joined.append(segment)
        return joined

    def _edits(self, text: str) -> Iterator[_Edit]:
        """From left to right, with the longest phrase winning. New text is not looked at again."""
        tokens, done = _tokens(text), 0
        for index, token in enumerate(tokens):
            for length in sorted(self._lengths.get(token.folded, []), reverse=True):
                phrase = tokens[index : index + length]
                new_text = self._new_text.get(tuple(each.folded for each in phrase))
                if index >= done and new_text is not None:
                    done = index + len(phrase)
                    yield _Edit(token.start, phrase[-1].end, new_text)


def _edited(segment: Segment, edits: list[_Edit]) -> Segment:
    if not edits:
        return segment
    text, words = segment.text, list(segment.words or [])
    for edit in reversed(edits):  # so that the places of the earlier ones hold
        if not edit.text:
            edit = _widened_for_removal(text, edit)
        words = _edited_words(text, words, edit)
        text = text[: edit.start] + edit.text + text[edit.end :]
    return segment.model_copy(update={"text": text.strip(), "words": segment.words and words})


def _widened_for_removal(text: str, edit: _Edit) -> _Edit:
    """A word that is taken out takes a comma and a space with it."""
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
    """As many words as before keep their own times. Any others share them by their lengths."""
    if len(spellings) == len(old):
        return [w.model_copy(update={"word": new}) for w, new in zip(old, spellings, strict=True)]
    start, seconds = old[0].start, old[-1].end - old[0].start
    lengths = list(accumulate(map(len, spellings), initial=0))
    times = [round(start + seconds * length / (lengths[-1] or 1), 3) for length in lengths]
    probability = min(word.probability for word in old)
    return [
        Word(word=spelling, start=times[index], end=times[index + 1], probability=probability)
        for index, spelling in enumerate(spellings)
    ]
