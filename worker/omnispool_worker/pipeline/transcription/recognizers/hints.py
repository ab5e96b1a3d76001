"""Pure functions that take a hint's spellings into a transcript that was made without it.

Whisper reads a hint as what was said just before, and skips speech that seems to repeat it. So the
plain transcript decides which words there are, and the hinted one how they are written.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher, get_close_matches

from omnispool.text import UNSPACED
from omnispool_worker.pipeline.transcription.recognizer import Passage

# By difflib's ratio, how like a term of the hint a new word must be, and how like the old word.
_LIKE_A_HINTED_WORD, _LIKE_WHAT_IT_REPLACES = 0.8, 0.4
_MAX_WORDS_FOR_ONE = 5
_MAX_PAIRS = 100  # of old and new words; with more, the hinted transcript has gone astray
# More changed characters than this mean that the hint chose a script, such as simplified Chinese.
_MAX_MISHEARD_CHARACTERS = 2
_AROUND_A_WORD = re.compile(r"""^[\s"'“‘«(¿¡「]+|[\s"'”’»).,;:!?…。，、！？」।؟،]+$""")


@dataclass(frozen=True)
class _Word:
    token_ids: list[int]
    logprobs: list[float]
    letters: str
    passage: int  # the index of the passage that it belongs to


def respell(
    plain: list[Passage], hinted: list[Passage], hint: str, text_of: Callable[[list[int]], str]
) -> list[Passage]:
    """Returns the plain passages, with the hinted form of each word that both transcripts have."""
    edits = _differences(plain, hinted, text_of)
    if not edits:
        return plain
    exchanged = sum(
        len(_spelt(new))
        for act, old, new in edits
        if act == "replace" and _are_as_many_characters(old, new)
    )
    other_script = bool(UNSPACED.search(hint)) and exchanged > _MAX_MISHEARD_CHARACTERS
    terms = [_bare_letters(term) for term in re.split(r"[\s,;/]+", hint)]
    merged: list[_Word] = []
    after_restored = False
    for action, old, new in edits:
        if action == "equal":
            chosen = [replace(n, passage=o.passage) for o, n in zip(old, new, strict=True)]
            # The hinted transcript may capitalise the word after a skip, so the plain one stays.
            merged += [old[0] if after_restored else chosen[0], *chosen[1:]]
        elif _are_as_many_characters(old, new):
            # Characters that sound alike do not look alike, so they are matched by their place.
            is_hinted = other_script or _spelt(new) in hint
            merged += [replace(word, passage=old[0].passage) for word in new] if is_hinted else old
        elif len(old) == len(new) == 1 and new[0].letters in terms:
            # Swapping one word for one loses none, so they need not look alike: "queue", "Kew".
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
    """Puts hinted words in place of the old words that are most like them, and adds no word."""

    def ranges(count: int) -> list[tuple[int, int]]:
        return [
            (a, b)
            for a in range(count)
            for b in range(a + 1, min(count, a + _MAX_WORDS_FOR_ONE) + 1)
        ]

    # One side must be a single word, since swapping several for several could hide a lost word.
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
    """Groups tokens into words. In a script without spaces, any whole character may end one."""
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
    return "".join(word.letters for word in words)


def _differences(
    first: list[Passage], second: list[Passage], text_of: Callable[[list[int]], str]
) -> list[tuple[str, list[_Word], list[_Word]]]:
    """Returns difflib's edits from one transcript's words to another's, if the first has any."""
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
