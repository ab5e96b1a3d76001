"""Tokenises transcripts and search queries, and finds a query's hits in a transcript.

A token is a word, or a single character in a script without spaces. The index holds each token and
each run of three, by which it finds phrases. Pairs would filter too little: in calls that follow a
script, every transcript may contain each pair of a phrase that nobody said.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self, get_args

from omnispool.errors import Code, Refusal
from omnispool.schemas.requests import RedactionKind
from omnispool.text import HANGUL, UNSPACED, fold
from omnispool.words import split_into_tokens

MAX_QUERY_TOKENS = 64

_LONGEST_TOKEN = 60
# Where to split a word further: at inner punctuation, and at each character of a script without
# spaces. Korean is split by character too, because it attaches particles to words.
_INSIDE_A_WORD = re.compile(f"['’.,:_@]|({UNSPACED.pattern}|{HANGUL.pattern})")
_QUOTATION_MARK = re.compile('["“”„«»「」]')
_ASCII_WORD = re.compile("[a-z0-9]+")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_ASCII_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
_REDACTED = re.compile("|".join(rf"\[{kind.upper()}\]" for kind in get_args(RedactionKind)))

Phrase = tuple[str, ...]


def tokens_of(text: str) -> list[str]:
    """Returns the text's tokens, without case, accents or punctuation."""
    text = _REDACTED.sub(" ", text)
    if text.isascii():  # a much faster path that gives the same tokens
        return [word[:_LONGEST_TOKEN] for word in _ASCII_WORD.findall(text.lower())]
    words = (word for word in split_into_tokens(fold(text)) if word != " ")
    pieces = (piece for word in words for piece in _INSIDE_A_WORD.split(word) if piece)
    return [piece[:_LONGEST_TOKEN] for piece in pieces if piece.isalpha() or _is_spoken(piece)]


def _is_spoken(piece: str) -> bool:
    return any(unicodedata.category(character)[0] in "LNM" for character in piece)


def _run_together(folded: str) -> str:
    """Returns only the letters and digits, so that the text can be compared without tokenising."""
    # Remove ASCII spaces and punctuation with `translate`, which is far faster than the regex.
    encoded = folded.encode(errors="ignore").translate(None, _ASCII_NOT_ALPHANUMERIC)
    return encoded.decode() if encoded.isascii() else _NOT_ALPHANUMERIC.sub("", encoded.decode())


def terms_of(tokens: Sequence[str]) -> set[str]:
    """Returns the index terms for consecutive tokens: each token, and each run of three."""
    # The empty token lets the last pair start a term too, for two-word phrases to find.
    return {*tokens, *_triples([*tokens, ""])}


def _triples(tokens: Sequence[str]) -> Iterator[str]:
    return map(" ".join, zip(tokens, tokens[1:], tokens[2:], strict=False))


@dataclass(frozen=True)
class SearchQuery:
    """Phrases that must all occur in a hit's text. A single word counts as a phrase."""

    phrases: tuple[Phrase, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parses words and "quoted phrases". An unclosed quotation runs to the end."""
        written: list[str] = []
        for index, piece in enumerate(_QUOTATION_MARK.split(text)):
            written += [piece] if index % 2 else piece.split()
        phrases = [phrase for each in written if (phrase := tuple(tokens_of(each)))]
        if not 0 < sum(map(len, phrases)) <= MAX_QUERY_TOKENS:
            message = f"`q` needs from 1 to {MAX_QUERY_TOKENS} words to search for."
            raise Refusal(Code.INVALID_REQUEST, message, param="q")
        return cls(tuple(dict.fromkeys(phrases)))

    @property
    def terms(self) -> set[str]:
        """The index terms that every matching text has. A text can have them all and not match."""
        triples = (triple for phrase in self.phrases for triple in _triples(phrase))
        return {*triples, *(phrase[0] for phrase in self.phrases if len(phrase) == 1)}

    @property
    def beginnings(self) -> set[str]:
        """The prefixes to look up for two-token phrases, since the index has no pairs."""
        return {f"{phrase[0]} {phrase[1]} " for phrase in self.phrases if len(phrase) == 2}

    def find(self, texts: Sequence[str]) -> list[tuple[int, int]]:
        """Takes consecutive segments' texts, and returns each hit's first and last segment index.

        There are no hits unless every phrase occurs somewhere. The hits are then the segments in
        which the most different phrases start.
        """
        if not self._may_be_in(" ".join(texts)):
            return []
        each_texts = [tokens_of(text) for text in texts]
        tokens = [token for own in each_texts for token in own]
        places_of: dict[str, list[int]] = {phrase[0]: [] for phrase in self.phrases}
        for place, token in enumerate(tokens):
            if token in places_of:
                places_of[token].append(place)
        ends = list(accumulate(map(len, each_texts)))
        phrases_in: dict[int, set[Phrase]] = {}
        reach: dict[int, int] = {}
        for phrase in self.phrases:
            starts = [
                at for at in places_of[phrase[0]] if tuple(tokens[at : at + len(phrase)]) == phrase
            ]
            if not starts:
                return []
            for start in starts:
                first, last = bisect_right(ends, start), bisect_right(ends, start + len(phrase) - 1)
                phrases_in.setdefault(first, set()).add(phrase)
                reach[first] = max(last, reach.get(first, last))
        most = max(map(len, phrases_in.values()))
        return [(first, reach[first]) for first in sorted(reach) if len(phrases_in[first]) == most]

    def _may_be_in(self, text: str) -> bool:
        """Cheaply rules out most texts that lack one of the phrases, without tokenising them."""
        # The index has already confirmed phrases of up to three tokens. A phrase with a truncated
        # token cannot be checked this way.
        doubtful = [p for p in self.phrases if len(p) > 3 and max(map(len, p)) < _LONGEST_TOKEN]
        if not doubtful:
            return True
        letters = _run_together(fold(_REDACTED.sub(" ", text)))
        return all(_run_together("".join(phrase)) in letters for phrase in doubtful)
