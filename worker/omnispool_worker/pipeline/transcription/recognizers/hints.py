"""Taking a hint's spellings into a transcript that was made without it. Pure.

Whisper reads a hint as what was said just before, and skips speech that seems to repeat it. So the
transcript without the hint decides which words there are, and the one with it how they are written.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher, get_close_matches

from omnispool.text import UNSPACED
from omnispool_worker.pipeline.transcription.recognizer import Passage

_LIKE_A_HINTED_WORD, _LIKE_WHAT_IT_REPLACES = 0.8, 0.4
_MAX_WORDS_FOR_ONE = 5
_MAX_PAIRS = 100  # where more differs, the hinted transcript has gone astray
# More differences than this are no mishearing: the hint has asked for another script.
_MAX_MISHEARD_CHARACTERS = 2
_AROUND_A_WORD = re.compile(r"""^[\s"'“‘«(¿¡「]+|[\s"'”’»).,;:!?…。，、！？」।؟،]+$""")


@dataclass(frozen=True)
class _Word:
    """Holds one word's tokens, and the index of its passage."""

    token_ids: list[int]
    logprobs: list[float]
    letters: str
    passage: int


def respell(
    plain: list[Passage], hinted: list[Passage], hint: str, text_of: Callable[[list[int]], str]
) -> list[Passage]:
    """Returns the plain passages, with the hinted form of each word that both have heard."""
    steps = _differences(plain, hinted, text_of)
    if not steps:
        return plain
    exchanged = sum(
        len(_spelt(new))
        for act, old, new in steps
        if act == "replace" and _are_as_many_characters(old, new)
    )
    other_script = bool(UNSPACED.search(hint)) and exchanged > _MAX_MISHEARD_CHARACTERS
    terms = [_bare_letters(term) for term in re.split(r"[\s,;/]+", hint)]
    merged: list[_Word] = []
    after_restored = False
    for action, old, new in steps:
        if action == "equal":
            chosen = [replace(n, passage=o.passage) for o, n in zip(old, new, strict=True)]
            # After words that it skipped, the hinted transcript starts a sentence anew.
            merged += [old[0] if after_restored else chosen[0], *chosen[1:]]
        elif _are_as_many_characters(old, new):
            # Characters that sound alike do not look alike, so they are matched by their place.
            is_hinted = other_script or _spelt(new) in hint
            merged += [replace(word, passage=old[0].passage) for word in new] if is_hinted else old
        elif len(old) == len(new) == 1 and new[0].letters in terms:
            # One word for another loses none, and "queue" for "Kew" shares hardly a letter.
            merged.append(replace(new[0], passage=old[0].passage))
        else:
            merged += _with_terms(old, [word for word in new if _is_a_term(word, terms)])
        after_restored = bool(old) and merged[-1] is old[-1]
    return _with_words(plain, merged, text_of)


def _are_as_many_characters(old: list[_Word], new: list[_Word]) -> bool:
    return 0 < len(_spelt(old)) == len(_spelt(new)) and all(map(UNSPACED.match, _spelt(new)))


def _is_a_term(word: _Word, terms: list[str]) -> bool:
    return bool(get_close_matches(word.letters, terms, 1, _LIKE_A_HINTED_WORD))


def _with_terms(old: list[_Word], terms: list[_Word]) -> list[_Word]:
    """Puts each of the hint's words in place of those that are most like it. None is only added."""

    def ranges(count: int) -> list[tuple[int, int]]:
        return [
            (a, b)
            for a in range(count)
            for b in range(a + 1, min(count, a + _MAX_WORDS_FOR_ONE) + 1)
        ]

    # One word for several or several for one, since several for several could hide a lost word.
    pairs = (
        (SequenceMatcher(None, _spelt(old[a:b]), _spelt(terms[c:d])).ratio(), a, b, c, d)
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


def _bare_letters(text: str) -> str:
    """Returns a word without case, or the punctuation around it."""
    return _AROUND_A_WORD.sub("", text.casefold())


def _words(passages: list[Passage], text_of: Callable[[list[int]], str]) -> Iterator[_Word]:
    """In a script without spaces, each token that completes a character ends a word."""
    for index, passage in enumerate(passages):
        tokens, start = passage.token_ids, 0
        for end in range(1, len(tokens) + 1):
            text, following = text_of(tokens[start:end]), text_of(tokens[end : end + 1])
            is_unspaced = UNSPACED.search(text) and not text.endswith("\ufffd")
            is_cut = following[:1].isspace() or (is_unspaced and _starts_a_word(following))
            if end == len(tokens) or (is_cut and _bare_letters(text)):
                yield _Word(
                    tokens[start:end], passage.logprobs[start:end], _bare_letters(text), index
                )
                start = end


def _starts_a_word(token_text: str) -> bool:
    return token_text[:1].isalnum() or token_text[:1] == "\ufffd"


def _spelt(words: list[_Word]) -> str:
    """Returns their letters in one run."""
    return "".join(word.letters for word in words)


def _differences(
    first: list[Passage], second: list[Passage], text_of: Callable[[list[int]], str]
) -> list[tuple[str, list[_Word], list[_Word]]]:
    """Returns difflib's steps from the first's words to the second's, or none if it has none."""
    own, theirs = list(_words(first, text_of)), list(_words(second, text_of))
    matcher = SequenceMatcher(
        a=[word.letters for word in own], b=[word.letters for word in theirs], autojunk=False
    )
    return [(act, own[a:b], theirs[c:d]) for act, a, b, c, d in matcher.get_opcodes() if own]


def _with_words(
    passages: list[Passage], words: list[_Word], text_of: Callable[[list[int]], str]
) -> list[Passage]:
    """Returns the passages with these words in place of their own."""
    result = []
    for index, passage in enumerate(passages):
        own = [word for word in words if word.passage == index]
        tokens = [token for word in own for token in word.token_ids]
        logprobs = [value for word in own for value in word.logprobs]
        if tokens == passage.token_ids:
            result.append(passage)
        elif tokens:
            text = text_of(tokens).strip()
            result.append(replace(passage, text=text, token_ids=tokens, logprobs=logprobs))
    return result
