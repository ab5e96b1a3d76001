"""Parses a search, and finds its hits in consecutive texts."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, compress, count, groupby, pairwise
from typing import NamedTuple, Self

from omnispool.errors import Code, Refusal
from omnispool.search.analysis import AnalysedText, Phrase, forms_of_typed_word, may_have_phrases
from omnispool.search.stems import STEMMERS, stemmer_for
from omnispool.search.terms import AllOf, AnyOf, Condition, has_any_form, has_phrase

MAX_QUERY_TOKENS = 64

_QUOTATION_MARK = re.compile('["“”„«»「」]')


class Text(NamedTuple):
    """The smallest unit of text that can be a hit, such as a segment."""

    text: str
    language: str | None = None


@dataclass(frozen=True)
class _Wanted:
    """A query's word or quotation. A text matches by having any of its `phrases` or `forms`."""

    phrases: frozenset[Phrase]
    # This is None for a quotation, which matches only by `phrases`, and never by a stem.
    word: str | None = None
    # These spellings match too: the word joined to its neighbours, as "wifi" in the query "wi fi".
    with_neighbours: frozenset[str] = frozenset()

    @cached_property
    def forms(self) -> dict[str | None, set[str]]:
        """The forms that match this word, for each stemmer that a text may have."""
        if self.word is None:
            return {}
        joined = [forms_of_typed_word(each, None) for each in self.with_neighbours]
        return {
            stemmer: forms_of_typed_word(self.word, stemmer).union(*joined)
            for stemmer in (None, *STEMMERS)
        }

    @property
    def condition(self) -> Condition:
        by_form = has_any_form(self.forms) if self.word else ()
        return AnyOf((*by_form, *map(has_phrase, sorted(self.phrases))))


@dataclass(frozen=True)
class SearchQuery:
    """Words and quotations that must all occur in a hit's texts."""

    wanted: tuple[_Wanted, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parses words and "quoted phrases". An unclosed quotation runs to the end."""
        pieces = _QUOTATION_MARK.split(text)
        quotations = _with_tokens(pieces[1::2])
        runs_of_words = [_with_tokens(piece.split()) for piece in pieces[::2]]
        token_count = sum(len(each.tokens) for each in chain(quotations, *runs_of_words))
        if not 0 < token_count <= MAX_QUERY_TOKENS:
            message = f"`q` needs from 1 to {MAX_QUERY_TOKENS} words to search for."
            raise Refusal(Code.INVALID_REQUEST, message, param="q")
        # Check quotations first: a text that lacks one is then rejected before the costly stemming.
        wanted = [_Wanted(_phrases_of(each)) for each in quotations]
        wanted += chain.from_iterable(map(_wanted_words, runs_of_words))
        return cls(tuple(dict.fromkeys(wanted)))

    @cached_property
    def condition(self) -> Condition:
        """A filter on index terms that every match passes. Some non-matches pass it too."""
        return AllOf(tuple(each.condition for each in self.wanted))

    def find(self, texts: Sequence[Text]) -> list[tuple[int, int]]:
        """Searches consecutive texts, and returns the indices of each hit's first and last text.

        There are no hits unless every word and quotation of the query occurs somewhere. The hits
        are then the texts in which the greatest number of those words and quotations start.
        """
        # Reject the texts cheaply if they lack a long quotation. Quotations of up to three tokens
        # need no such check, since the index lookup has already found them in these texts.
        doubtful = [
            each.phrases
            for each in self.wanted
            if not each.word and max(map(len, each.phrases)) > 3
        ]
        if doubtful and not may_have_phrases(";".join(each.text for each in texts), doubtful):
            return []
        analysed = _TextsToSearch(texts)
        count_in: Counter[int] = Counter()
        reach: dict[int, int] = {}
        for wanted in self.wanted:
            spans = list(analysed.spans_of(wanted))
            if not spans:
                return []
            count_in.update({first for first, _ in spans})
            for first, last in spans:
                reach[first] = max(last, reach.get(first, last))
        most = max(count_in.values())
        return [(first, reach[first]) for first in sorted(reach) if count_in[first] == most]


def _with_tokens(texts: list[str]) -> list[AnalysedText]:
    return [each for each in map(AnalysedText, texts) if each.tokens]


def _phrases_of(typed: AnalysedText) -> frozenset[Phrase]:
    return frozenset([tuple(typed.tokens), tuple(typed.joined_tokens)])


def _wanted_words(typed: list[AnalysedText]) -> Iterator[_Wanted]:
    """Yields a `_Wanted` for each word, which also matches when joined to its neighbours.

    So "wi fi" finds "wifi". Any two adjacent words may be joined, or a whole run of digit groups.
    """
    words = [each.as_one_word or "" for each in typed]
    places = range(len(words))
    runs: list[Sequence[int]] = [(a, b) for a, b in pairwise(places) if words[a] and words[b]]
    by_kind = groupby(places, lambda at: words[at].isdigit())
    runs += (list(run) for is_number, run in by_kind if is_number)
    for place, each in enumerate(typed):
        joined = ("".join(words[at] for at in run) for run in runs if place in run)
        # A single token needs no phrase search, since `_Wanted.forms` already matches it.
        phrases = (phrase for phrase in _phrases_of(each) if len(phrase) > 1 or not words[place])
        yield _Wanted(frozenset(phrases), words[place] or None, frozenset(joined))


class _TextsToSearch:
    """Consecutive texts, which are analysed only as far as a query needs."""

    def __init__(self, texts: Sequence[Text]) -> None:
        self._words = [AnalysedText(each.text) for each in texts]
        self._stemmers = [stemmer_for(each.language) for each in texts]

    def spans_of(self, wanted: _Wanted) -> Iterator[tuple[int, int]]:
        """Yields the first and last text of each place where `wanted` occurs."""
        for phrase in wanted.phrases:
            for sequence in self._sequences:
                yield from sequence.spans_of(phrase)
        if wanted.word:
            for at, (stemmer, forms) in enumerate(self._forms):
                if not forms.isdisjoint(wanted.forms[stemmer]):
                    yield at, at

    @cached_property
    def _sequences(self) -> list["_TokenSequence"]:
        split = [words.tokens for words in self._words]
        joined = [words.joined_tokens for words in self._words]
        return [_TokenSequence(each) for each in ([split] if split == joined else [split, joined])]

    @cached_property
    def _forms(self) -> list[tuple[str | None, set[str]]]:
        texts = zip(self._words, self._stemmers, strict=True)
        return [(stemmer, words.forms(stemmer)) for words, stemmer in texts]


class _TokenSequence:
    def __init__(self, tokens_by_text: list[list[str]]) -> None:
        self._tokens = tuple(chain.from_iterable(tokens_by_text))
        self._ends = list(accumulate(map(len, tokens_by_text)))

    def spans_of(self, phrase: Phrase) -> Iterator[tuple[int, int]]:
        for start in compress(count(), map(phrase[0].__eq__, self._tokens)):
            if self._tokens[start : start + len(phrase)] == phrase:
                last = start + len(phrase) - 1
                yield bisect_right(self._ends, start), bisect_right(self._ends, last)
