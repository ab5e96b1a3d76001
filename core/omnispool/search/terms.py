"""The terms that the index holds for a text, and the conditions that look them up.

The terms are each form of each word, a marker for each stemmer used, and each run of three tokens,
for finding phrases. Pairs would filter too little: in calls that follow a script, every transcript
may contain each pair of a phrase that nobody said.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from omnispool.search.analysis import AnalysedText, Phrase
from omnispool.search.stems import STEMMERS, stemmer_for


@dataclass(frozen=True)
class StartsWith:
    prefix: str


@dataclass(frozen=True)
class AllOf:
    conditions: tuple["Condition", ...]


@dataclass(frozen=True)
class AnyOf:
    conditions: tuple["Condition", ...]


# A plain string is the condition that the index holds exactly that term.
Condition = str | StartsWith | AllOf | AnyOf


def terms_of(texts: Sequence[tuple[AnalysedText, str | None]]) -> set[str]:
    """Returns the index terms for consecutive texts, each of which comes with its language."""
    terms: set[str] = set()
    for words, language in texts:
        terms |= words.forms(stemmer := stemmer_for(language))
        if stemmer:
            terms.add(_stemmer_term(stemmer))
    split = [token for words, _ in texts for token in words.tokens]
    joined = [token for words, _ in texts for token in words.joined_tokens]
    # A two-word phrase is looked up as the prefix of a three-token term. Append an empty token, so
    # that the text's last two words start such a term too.
    return terms.union(joined, _triples([*split, ""]), _triples([*joined, ""]))


def has_phrase(phrase: Phrase) -> Condition:
    if len(phrase) == 1:
        return phrase[0]
    if len(phrase) == 2:
        return StartsWith(f"{phrase[0]} {phrase[1]} ")
    return AllOf(tuple(_triples(phrase)))


def has_any_form(forms: dict[str | None, set[str]]) -> Iterator[Condition]:
    """Takes a word's forms by stemmer, and yields conditions of which a match must meet one."""
    yield from sorted(forms[None])
    stemmers_of = defaultdict(list)
    for stemmer in STEMMERS:
        for form in sorted(forms[stemmer] - forms[None]):
            stemmers_of[form].append(stemmer)
    forms_of = defaultdict(list)
    for form, stemmers in stemmers_of.items():
        forms_of[tuple(map(_stemmer_term, stemmers))].append(form)
    # A stem counts only in a text that used its stemmer. Otherwise Spanish "anda", whose stem is
    # "and", would match almost every English text.
    for stemmer_terms, own in forms_of.items():
        yield AllOf((AnyOf(tuple(own)), AnyOf(stemmer_terms)))


def _stemmer_term(stemmer: str) -> str:
    return f"#{stemmer}"


def _triples(tokens: Sequence[str]) -> Iterator[str]:
    return map(" ".join, zip(tokens, tokens[1:], tokens[2:], strict=False))
