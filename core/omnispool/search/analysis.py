"""Splits a text into the tokens and forms by which a search compares it.

A token is a run of letters and digits, or one character of a script without spaces. It has no case
and no accents. A compound is tokens with only punctuation between them, such as "Wi-Fi", "don't" or
the groups of a phone number. A form is a spelling without punctuation, or a stem.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import accumulate, chain, repeat, takewhile
from typing import get_args

from omnispool.schemas.requests import RedactionKind
from omnispool.search.numbers import join_digits
from omnispool.search.stems import stem
from omnispool.text import UNSPACED, fold

_LONGEST_TOKEN = 60
# In a compound such as "wi-fi-6", adjacent tokens are also indexed joined ("wifi", "fi6"), up to
# this many characters. The limit is needed because a compound may be a thousand numbers in a row.
_LONGEST_RUN = 20
# Stems are indexed with this prefix, so that a search for an exact, quoted word matches no stem.
_STEM_MARK = "~"

_REDACTED = re.compile("|".join(rf"\[{kind.upper()}\]" for kind in get_args(RedactionKind)))
# Matches a word, or words joined by punctuation such as "wi-fi". Every non-ASCII character counts
# as a letter, since `_Characters` has already replaced non-ASCII punctuation.
_WORD = re.compile(r"[^\x00-/:-`{-\x7f]+(?:[-'./_@&][^\x00-/:-`{-\x7f]+)*")
_ASCII_SEPARATORS = bytes(code for code in range(128) if not chr(code).isalnum())
# Gives the ASCII punctuation that replaces apostrophes, Arabic number separators, Catalan's middle
# dot and Persian's zero-width non-joiner.
_AS_ASCII = dict(zip("‘’ʼʻ׳״٬٫·\u200c", "'''''',.--", strict=True))

Phrase = tuple[str, ...]  # consecutive tokens


class _Characters(dict[int, str]):
    """A table for `str.translate` that makes digits and punctuation ASCII, filled as it is used."""

    def __missing__(self, code: int) -> str:
        replacement = _replacement_of(chr(code))
        # Cache only the Basic Multilingual Plane, to bound the table's size.
        if code <= 0xFFFF:
            self[code] = replacement
        return replacement


def _replacement_of(character: str) -> str:
    category = unicodedata.category(character)
    if character.isascii() or character in _AS_ASCII:
        return _AS_ASCII.get(character, character)
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if category == "Pd" and character not in "—―":
        return "-"
    if (category == "Cf" and character != "\u200b") or character == "\N{ARABIC TATWEEL}":
        return ""
    if category[0] not in "LNM":
        return ";"
    # In scripts without spaces, each character becomes a token. The test for wide characters adds
    # Korean, which has spaces but attaches particles to its words.
    is_unspaced = UNSPACED.match(character) or unicodedata.east_asian_width(character) == "W"
    return f";{character};" if is_unspaced else character


_CHARACTERS = _Characters()


class AnalysedText:
    """A text's words, in the forms that a search compares."""

    def __init__(self, text: str) -> None:
        # In `_line`, spaces separate words, and hyphens or apostrophes join a compound's tokens.
        self._line = " ".join(_WORD.findall(join_digits(_normalised(text))))
        for mark in "./_@&":
            self._line = self._line.replace(mark, "-")

    @cached_property
    def tokens(self) -> list[str]:
        return _tokens_in(self._line.replace("-", " ").replace("'", " "))

    @property
    def joined_tokens(self) -> list[str]:
        """The tokens with hyphens dropped: "wifi" for "Wi-Fi".

        Apostrophes still split a word, so that "we're" does not become "were".
        """
        if "-" not in self._line:
            return self.tokens
        return _tokens_in(self._line.replace("-", "").replace("'", " "))

    @property
    def as_one_word(self) -> str | None:
        """The spelling without punctuation, if the text is a single word or compound."""
        word = self._line.replace("-", "").replace("'", "")
        return word if self.tokens and " " not in word else None

    def forms(self, stemmer: str | None) -> set[str]:
        """Returns the forms of all the text's words. A query's word matches if it shares a form."""
        return set(chain.from_iterable(map(_forms_of_word, self._line.split(), repeat(stemmer))))


def forms_of_typed_word(word: str, stemmer: str | None) -> set[str]:
    """Returns the forms that match a query's word (see `as_one_word`) in a text with `stemmer`."""
    plain = _tokens_in(word)
    roots = {*plain, *_stems([word, *plain], stemmer)}
    return roots | {_STEM_MARK + root for root in roots}


# Stemming costs more than all the rest, and a few thousand words make up most of any speech.
@lru_cache(maxsize=20_000)
def _forms_of_word(word: str, stemmer: str | None) -> tuple[str, ...]:
    """Returns a word's index terms: its unpunctuated spellings, and any stems that differ."""
    written = set(_runs_in(word))
    plain = set(_tokens_in(" ".join(written)))
    # Stem with and without accents: a stemmer needs them, but a query may leave them out.
    return (*plain, *(_STEM_MARK + each for each in _stems(written | plain, stemmer) - plain))


def _stems(words: Iterable[str], stemmer: str | None) -> set[str]:
    return set(_tokens_in(" ".join(stem(words, stemmer)))) if stemmer else set()


def _runs_in(word: str) -> Iterator[str]:
    tokens = word.replace("'", "-").split("-")
    yield from [*tokens, "".join(tokens)]
    for first in range(len(tokens) - 1):
        runs = accumulate(tokens[first : first + _LONGEST_RUN])
        yield from takewhile(lambda run: len(run) <= _LONGEST_RUN, runs)


def may_have_phrases(text: str, groups: Iterable[Iterable[Phrase]]) -> bool:
    """Cheaply checks that the text has a phrase from each group. Only False is certain."""
    # Search the text with its separators deleted, which is many times quicker than tokenising it.
    letters = fold(_normalised(text)).encode().translate(None, _ASCII_SEPARATORS)
    return all(
        any(_LONGEST_TOKEN in map(len, each) or "".join(each).encode() in letters for each in group)
        for group in groups
    )


def _normalised(text: str) -> str:
    text = _REDACTED.sub(";", text)
    if text.isascii():
        return text.lower()
    # Some keyboards give an acute accent for an apostrophe. Turkish İ would fold to i and a dot,
    # which its stemmer does not know.
    text = unicodedata.normalize("NFKC", text.replace("´", "'").replace("İ", "i"))
    return text.casefold().translate(_CHARACTERS)


def _tokens_in(line: str) -> list[str]:
    return [token[:_LONGEST_TOKEN] for token in fold(line).split()]
