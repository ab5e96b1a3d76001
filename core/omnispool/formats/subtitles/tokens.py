"""Splits a speaker's turn into tokens: timed pieces of text that never break across lines."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import wcwidth

from omnispool.schemas.results import Segment
from omnispool.text import join_phrases
from omnispool.words import (
    ends_a_phrase,
    ends_a_sentence,
    ends_with_a_title,
    split_at_words,
    split_for_lines,
    split_words,
)

# A pause this long after the end of a sentence always starts a new caption.
PARTING_PAUSE_SECONDS = 0.5
# Brisk speech covers about this many characters a second. If a segment without word times lasts
# longer than its text needs at this rate, the spare time is assumed to be pauses.
_COLUMNS_A_SECOND = 17
# In a segment without word times, the pause assumed after a sentence is at most this long.
_LONGEST_ASSUMED_PAUSE_SECONDS = 1.0

_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
# Initials and titles, which stay on the same line as a name that follows them.
_BEFORE_A_NAME = re.compile(
    r"\W*(?:St\.?|[A-HJ-Z]\.|Miss|Mister|Missus|Sir|Dame|Lord|Lady|Doctor|Professor|Captain"
    r"|Herr|Frau|Monsieur|Madame|Mademoiselle|Señora?|Señorita|Don|Doña|Signora?) "
)


@dataclass(frozen=True)
class Token:
    """A piece of text, with any space that follows it, and its times in seconds."""

    text: str
    start: float
    end: float
    is_timed: bool  # False if the times are estimated, because the segment has no word times
    ends_segment: bool = False
    is_right_to_left: bool = False  # the direction of its whole segment
    hidden_pause: float = 0  # estimated seconds of silence in a segment without word times


def are_parted(before: Token, after: Token) -> bool:
    """Returns whether a sentence's end and a pause keep these tokens in separate captions."""
    pause = after.start - before.end
    if not ends_a_sentence(before.text):
        # Some writing systems and models use no full stops, so a segment's end counts as one.
        return _is_long(pause) and before.ends_segment and not ends_a_phrase(before.text)
    # A full stop before a lower-case letter ends an abbreviation, so no pause is assumed there.
    hidden = 0 if after.text[0].islower() else before.hidden_pause
    return _is_long(pause + hidden)


def _is_long(pause: float) -> bool:
    return round(pause, 3) >= PARTING_PAUSE_SECONDS


def width(text: str) -> int:
    """Returns the columns that the text takes: two for CJK, and none for a combining mark."""
    return wcwidth.width(text, control_codes="ignore")


def tokens_of_turn(
    segments: list[Segment], widest: int, is_right_to_left: Callable[[Segment], bool]
) -> list[Token]:
    """Returns the words of these segments as tokens, none of them wider than `widest`."""
    tokens: list[Token] = []
    for segment in segments:
        words = _words_of(segment, is_right_to_left(segment))
        if not words:
            continue
        if tokens and " " in join_phrases([tokens[-1].text[-1], words[0].text[0]]):
            tokens[-1] = replace(tokens[-1], text=f"{tokens[-1].text} ")
        words[-1] = replace(words[-1], text=words[-1].text.rstrip(), ends_segment=True)
        for word in words:
            if tokens and _is_title_and_name(tokens[-1], word, widest):
                title = tokens.pop()
                tokens.append(replace(word, text=title.text + word.text, start=title.start))
            else:
                tokens += _narrow_pieces(word, widest)
    return tokens


def _words_of(segment: Segment, from_the_right: bool) -> list[Token]:
    text = _BLANKS.sub(" ", segment.text).strip()
    words = segment.words or []
    pieces = split_at_words(text, [_BLANKS.sub(" ", word.word).strip() for word in words])
    if words and pieces and all(piece.strip() for piece in pieces):
        return [
            Token(piece, word.start, word.end, is_timed=True, is_right_to_left=from_the_right)
            for piece, word in zip(pieces, words, strict=True)
        ]
    pause = max(0, segment.end - segment.start - width(text) / _COLUMNS_A_SECOND)
    whole = Token(
        text,
        segment.start,
        segment.end,
        is_timed=False,
        is_right_to_left=from_the_right,
        hidden_pause=pause,
    )
    return _share_time(whole, split_words(text))


def _share_time(whole: Token, pieces: list[str]) -> list[Token]:
    """Splits a token into `pieces`, sharing out its time in proportion to their lengths.

    The token's `hidden_pause` is shared among its sentence breaks, so that a short sentence stays
    on screen long enough to be read.
    """
    seconds = whole.end - whole.start
    stops = list(accumulate(map(ends_a_sentence, [*pieces[:-1], ""]), initial=0))
    pause = min(min(whole.hidden_pause, seconds) / (stops[-1] or 1), _LONGEST_ASSUMED_PAUSE_SECONDS)
    speech = seconds - pause * stops[-1]
    marks = list(accumulate(map(len, pieces), initial=0))
    times = [
        whole.start + speech * mark / (marks[-1] or 1) + pause * stop
        for mark, stop in zip(marks, stops, strict=False)
    ]
    return [
        replace(whole, text=piece, start=start, end=end, ends_segment=False)
        for piece, (start, end) in zip(pieces, pairwise(times), strict=True)
    ]


def _is_title_and_name(before: Token, word: Token, widest: int) -> bool:
    last_word = before.text[before.text.rfind(" ", 0, -1) + 1 :]
    is_name = word.text[0].isupper() and _BEFORE_A_NAME.fullmatch(last_word)
    if not (is_name or ends_with_a_title(last_word)):
        return False
    # A letter with a full stop looks like an initial, but before a pause it ends a sentence, as in
    # "We need a plan B."
    if ends_a_sentence(before.text) and _is_long(word.start - before.end):
        return False
    return width((before.text + word.text).rstrip()) <= widest


def _narrow_pieces(word: Token, widest: int) -> list[Token]:
    if width(word.text.rstrip()) <= widest:
        return [word]
    pieces: list[str] = []
    for piece in _breakable(word.text, widest):
        if pieces and piece.isspace():
            pieces[-1] += piece
        else:
            pieces.append(piece)
    *others, last = _share_time(word, pieces)
    return [*others, replace(last, ends_segment=word.ends_segment)]


def _breakable(text: str, widest: int) -> Iterator[str]:
    for piece in split_for_lines(text):
        yield from wcwidth.iter_graphemes(piece) if width(piece.rstrip()) > widest else [piece]
