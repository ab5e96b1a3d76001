"""From what a model found of names and places to every mention of them. Pure."""

import re
from collections.abc import Iterable, Iterator

from omnispool_worker.pipeline.redaction.masking import TextRange

_WORD = re.compile(r"[^\W\d_]+(?:['’](?!s\b)[^\W\d_]+)*")
# What is said before a name, which catches one that the model takes for an ordinary word.
_INTRODUCED = re.compile(
    r"(?i:\b(?:my|his|her|your|first|last|full|sur) ?name(?: is|['’]s),? |\b(?:mrs?|ms|dr)\.? )"
    r"(?P<first>[^\W\d_][\w'’-]+)(?P<rest>(?: [A-Z][\w'’-]+){0,2})"
)
# Three letters or more with one sign between them all, which "a.m. I" and "I, I, I" are not.
_SPELT = re.compile(
    r"(?i)(?<![\w'’])(?!I\W+I\b)[a-z](?P<between>[-,.] ?| )[a-z](?:(?P=between)[a-z](?![\w'’]))+"
)
_SMALL_TALK = """
    a actually again also am an and are as at but by can could do dr for from good have he hello
    her here hi his how i i'd i'll i'm i've if in is it just like miss mr mrs ms my no not now
    of oh ok okay on or please right she sir so sorry spelled spelt thank thanks that the there
    they this to uh um we well what with would wrong yeah yes you your
"""
_NEVER_A_NAME = frozenset(_SMALL_TALK.split())
# Where these are written small in a text that has capitals, they are the ordinary word.
_ALSO_COMMON_WORDS = frozenset({"will", "may", "bill", "mark", "chase", "grant", "hope", "sue"})


def introduced_names(text: str) -> Iterator[str]:
    """Yields what follows "my name is", "Mr." and their like."""
    for found in _INTRODUCED.finditer(text):
        if _folded(found["first"]) not in _NEVER_A_NAME:
            yield found["first"] + found["rest"]


def find_names(text: str, names: Iterable[str]) -> Iterator[TextRange]:
    """Yields each word that is part of any of these names, and any letters that are spelt out."""
    wanted = {_folded(word) for name in names for word in _WORD.findall(name) if len(word) > 1}
    wanted -= _NEVER_A_NAME
    for word in _WORD.finditer(text):
        folded = _folded(word[0])
        if folded in wanted and not (word[0] in _ALSO_COMMON_WORDS and _has_capitals(text, word)):
            yield TextRange(*word.span())
    yield from (TextRange(*letters.span()) for letters in _SPELT.finditer(text))


def find_places(text: str, places: Iterable[str]) -> Iterator[TextRange]:
    """Yields each mention of one of these places as a whole: "New York", but not "new"."""
    wanted = {tuple(map(_folded, _WORD.findall(place))) for place in places}
    wanted = {place for place in wanted if not _NEVER_A_NAME.issuperset(place)}
    words = list(_WORD.finditer(text))
    folded = [_folded(word[0]) for word in words]
    for length in set(map(len, wanted)):
        for first in range(len(words) - length + 1):
            is_the_pronoun = words[first][0] == "us"
            if tuple(folded[first : first + length]) in wanted and not is_the_pronoun:
                yield TextRange(words[first].start(), words[first + length - 1].end())


def _folded(word: str) -> str:
    return word.casefold().replace("’", "'")


def _has_capitals(text: str, word: re.Match[str]) -> bool:
    return not text[max(0, word.start() - 40) : word.end() + 40].islower()
