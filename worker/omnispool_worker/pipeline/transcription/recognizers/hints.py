"""Taking a hint's spellings into a transcript that was made without it. Pure.

Whisper reads a hint as what was said just before, and skips speech that seems to repeat it. So the
transcript without the hint decides which words there are, and the one with it how they are written.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher, get_close_matches

from omnispool.text import UNSPACED
from omnispool_worker.pipeline.transcription.recognizers.prompted import Passage
from omnispool_worker.pipeline.transcription.tokens import (
    Word,
    bare_letters,
    differences,
    spelt,
    with_words,
)

_LIKE_A_HINTED_WORD, _LIKE_WHAT_IT_REPLACES = 0.8, 0.4
_MAX_WORDS_FOR_ONE = 5
_MAX_PAIRS = 100  # where more differs, the hinted transcript has gone astray
# More differences than this are no mishearing: the hint has asked for another script.
_MAX_MISHEARD_CHARACTERS = 2


def respell(
    plain: list[Passage], hinted: list[Passage], hint: str, text_of: Callable[[list[int]], str]
) -> list[Passage]:
    """Returns the plain passages, with the hinted form of each word that both have heard."""
    steps = differences(plain, hinted, text_of)
    if not steps:
        return plain
    exchanged = sum(
        len(spelt(new))
        for act, old, new in steps
        if act == "replace" and _are_as_many_characters(old, new)
    )
    other_script = bool(UNSPACED.search(hint)) and exchanged > _MAX_MISHEARD_CHARACTERS
    terms = [bare_letters(term) for term in re.split(r"[\s,;/]+", hint)]
    merged: list[Word] = []
    after_restored = False
    for action, old, new in steps:
        if action == "equal":
            chosen = [replace(n, passage=o.passage) for o, n in zip(old, new, strict=True)]
            # After words that it skipped, the hinted transcript starts a sentence anew.
            merged += [old[0] if after_restored else chosen[0], *chosen[1:]]
        elif _are_as_many_characters(old, new):
            # Characters that sound alike do not look alike, so they are matched by their place.
            is_hinted = other_script or spelt(new) in hint
            merged += [replace(word, passage=old[0].passage) for word in new] if is_hinted else old
        elif len(old) == len(new) == 1 and new[0].letters in terms:
            # One word for another loses none, and "queue" for "Kew" shares hardly a letter.
            merged.append(replace(new[0], passage=old[0].passage))
        else:
            merged += _with_terms(old, [word for word in new if _is_a_term(word, terms)])
        after_restored = bool(old) and merged[-1] is old[-1]
    return with_words(plain, merged, text_of)


def _are_as_many_characters(old: list[Word], new: list[Word]) -> bool:
    return 0 < len(spelt(old)) == len(spelt(new)) and all(map(UNSPACED.match, spelt(new)))


def _is_a_term(word: Word, terms: list[str]) -> bool:
    return bool(get_close_matches(word.letters, terms, 1, _LIKE_A_HINTED_WORD))


def _with_terms(old: list[Word], terms: list[Word]) -> list[Word]:
    """Puts each of the hint's words in place of those that are most like it. None is only added."""

    def ranges(count: int) -> list[tuple[int, int]]:
        return [
            (a, b)
            for a in range(count)
            for b in range(a + 1, min(count, a + _MAX_WORDS_FOR_ONE) + 1)
        ]

    # One word for several or several for one, since several for several could hide a lost word.
    pairs = (
        (SequenceMatcher(None, spelt(old[a:b]), spelt(terms[c:d])).ratio(), a, b, c, d)
        for a, b in ranges(len(old))
        for c, d in ranges(len(terms))
        if 1 in (b - a, d - c)
    )
    is_small = len(old) * len(terms) <= _MAX_PAIRS
    likeness, a, b, c, d = max(pairs if is_small else [], default=(0, 0, 0, 0, 0))
    if likeness < _LIKE_WHAT_IT_REPLACES:
        return old
    chosen = [replace(word, passage=old[a].passage) for word in terms[c:d]]
    return [*_with_terms(old[:a], terms[:c]), *chosen, *_with_terms(old[b:], terms[d:])]
