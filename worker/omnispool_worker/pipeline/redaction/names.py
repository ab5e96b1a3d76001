"""Finds every mention in a transcript of the names and places that the NER model detected."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import dropwhile

from omnispool_worker.pipeline.redaction import topics
from omnispool_worker.pipeline.redaction.masking import TextRange
from omnispool_worker.pipeline.redaction.runs import Run
from omnispool_worker.pipeline.redaction.symbols import Form

# A letter of a script that has capitals. An apostrophe ends a word, except in "don't" and the like.
_LETTER = r"(?:(?![\d_])(?=[\x00-\u058f\u1e00-\u1fff])\w)"
_WORD = re.compile(rf"{_LETTER}+(?:['’]t\b)?")
_REST = r"(?:[\w-]|['’](?!s\b))+"
_NAME = rf"(?P<name>(?P<first>[^\W\d_]{_REST})(?: [A-Z]{_REST}){{0,2}})"
_WHOSE_NAME = r"(?:my|his|her|your|first|last|full|maiden|middle|family|sur) ?name"
# Phrases that introduce a name or ask for one. They catch names that the NER model takes for
# ordinary words.
_INTRODUCED = re.compile(
    rf"(?i:\b{_WHOSE_NAME}(?: is|['’]s),? |\b(?:mrs?|ms|dr)\.? |\bmis(?:ter|sus) "
    rf"|\b(?-i:Miss) ){_NAME}"
)
_ASKED_FOR = re.compile(
    rf"(?i:\b(?:{_WHOSE_NAME}(?! is|['’]s)|name on the|who am I speaking)[^.?!]{{0,30}}[.?] "
    rf"(?:(?:sure|yes|yeah|okay|of course|u[hm]|it['’]s|it is|that['’]s|this is)[,.]? ){{0,3}})"
    rf"(?=[A-Z]){_NAME}(?=[,.]|$)"
)
_SMALL_TALK = """
    a actually again also am an and are as at but by can could do dr for from good have he hello
    her here hi his how i if in is it just like ll miss mr mrs ms my no not now
    of oh ok okay on or please re right she sir so sorry spelled spelt thank thanks that the there
    they this to uh um ve we well what with would wrong yeah yes you your
"""
_NEVER_A_NAME = frozenset(_SMALL_TALK.split())
# These names are also ordinary words. In lower case they are not redacted, unless the nearby text
# has no capitals either.
_ALSO_COMMON_WORDS = frozenset({"will", "may", "bill", "mark", "chase", "grant", "hope", "sue"})


def introduced_names(text: str) -> Iterator[str]:
    """Yields the names that follow phrases like "my name is" and "Mr."."""
    return (text[start:end] for start, end in _introductions(text))


def _introductions(text: str) -> Iterator[TextRange]:
    for found in _INTRODUCED.finditer(text):
        if found["first"].istitle() or _folded(found["first"]) not in _NEVER_A_NAME:
            yield TextRange(*found.span("name"))
    for found in _ASKED_FOR.finditer(text):
        if _folded(found["first"]) not in _NEVER_A_NAME:
            yield TextRange(*found.span("name"))


def find_names(text: str, names: Collection[str]) -> Iterator[TextRange]:
    """Yields each mention of these names or of one of their words."""
    whole = [list(dropwhile(_NEVER_A_NAME.__contains__, _words_of(name))) for name in names]
    yield from _phrases(text, {tuple(words) for words in whole if len(words) > 1})
    wanted = {word for words in whole for word in words if len(word) > 1} - _NEVER_A_NAME
    for word in _WORD.finditer(text):
        is_ordinary = word[0] in _ALSO_COMMON_WORDS and _has_capitals(text, word)
        if _folded(word[0]) in wanted and not is_ordinary:
            yield TextRange(*word.span())
    yield from _introductions(text)
    yield from _in_other_scripts(text, {part for name in names for part in name.split()})


def find_spelt_words(text: str, runs: list[Run]) -> Iterator[TextRange]:
    """Yields each word that is spelt out, since that is mostly done for names."""
    asked = topics.Topic(topics.SPELLING, text)
    for run in runs:
        forms = [each.form for each in run.symbols if not each.is_digits]
        letters = {each.value for each in run.symbols if not each.is_digits}
        if asked.covers(run.start):
            is_spelt = run.letter_count > 1 or Form.LETTER_WITH_EXAMPLE in forms
        else:
            # Nobody asked for a spelling, so be stricter: rule out an acronym such as "BBC", and a
            # stammer such as "I, I, I".
            is_spelt = len(letters) > 1 and (
                Form.LETTER_WITH_EXAMPLE in forms or min(len(forms), run.letter_count) >= 3
            )
        if is_spelt and run.letter_count > run.digit_count:
            yield from run.ranges()


def find_places(text: str, places: Collection[str]) -> Iterator[TextRange]:
    """Yields each mention of a whole place name: "New York", but not "new" alone."""
    wanted = {words for words in map(_words_of, places) if not _NEVER_A_NAME.issuperset(words)}
    yield from (found for found in _phrases(text, wanted) if text[slice(*found)] != "us")
    yield from _in_other_scripts(text, set(places))


def _phrases(text: str, wanted: set[tuple[str, ...]]) -> Iterator[TextRange]:
    words = list(_WORD.finditer(text))
    folded = [_folded(word[0]) for word in words]
    for length in set(map(len, wanted)):
        for first in range(len(words) - length + 1):
            if tuple(folded[first : first + length]) in wanted:
                yield TextRange(words[first].start(), words[first + length - 1].end())


def _in_other_scripts(text: str, mentions: set[str]) -> Iterator[TextRange]:
    """Yields mentions in scripts without capitals, such as Chinese, Korean and Arabic.

    Matches inside words count, because these scripts have no spaces or attach particles to names.
    """
    # Maps a character to the lengths of the mentions that start with it.
    lengths: defaultdict[str, set[int]] = defaultdict(set)
    free_from = {each: 0 for each in mentions if any(map(str.isalpha, _WORD.sub("", each)))}
    for mention in free_from:
        lengths[mention[0]].add(len(mention))
    # Find all mentions in one pass. A pass for each would be quadratic, as long texts have more
    # names.
    for start, character in enumerate(text if lengths else ""):
        for length in lengths.get(character, ()):
            mention = text[start : start + length]
            # Two matches of the same mention may not overlap.
            if free_from.get(mention, len(text)) <= start:
                free_from[mention] = start + len(mention)
                yield TextRange(start, start + len(mention))


def _words_of(text: str) -> tuple[str, ...]:
    return tuple(map(_folded, _WORD.findall(text)))


def _folded(word: str) -> str:
    return word.casefold().replace("’", "'")


def _has_capitals(text: str, word: re.Match[str]) -> bool:
    return not text[max(0, word.start() - 40) : word.end() + 40].islower()
