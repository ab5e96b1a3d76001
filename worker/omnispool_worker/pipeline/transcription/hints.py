"""Taking a hint's spellings into a transcript that was made without it. Pure.

Whisper reads a hint as what was said just before, and skips speech that seems to repeat it. So the
transcript without the hint decides which words there are, and the one with it how they are written.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher, get_close_matches

from omnispool.text import UNSPACED
from omnispool_worker.pipeline.transcription.drafts import Passage

_LIKE_A_HINTED_WORD, _LIKE_WHAT_IT_REPLACES = 0.8, 0.3
_MAX_WORDS_ADDED, _MAX_WORDS_FOR_ONE = 2, 5


@dataclass(frozen=True)
class _Word:
    token_ids: list[int]
    logprobs: list[float]
    letters: str  # without case or punctuation
    passage: int


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def _words(passages: list[Passage], text_of: Callable[[list[int]], str]) -> Iterator[_Word]:
    """In a script without spaces, each token that completes a character ends a word."""
    for index, passage in enumerate(passages):
        tokens, start = passage.token_ids, 0
        for end in range(1, len(tokens) + 1):
            text, following = text_of(tokens[start:end]), text_of(tokens[end : end + 1])
            is_unspaced = UNSPACED.search(text) and not text.endswith("\ufffd")
            is_cut = following[:1].isspace() or (is_unspaced and _starts_a_word(following))
            if end == len(tokens) or (is_cut and _letters(text)):
                yield _Word(tokens[start:end], passage.logprobs[start:end], _letters(text), index)
                start = end


def _starts_a_word(token_text: str) -> bool:
    return token_text[:1].isalnum() or token_text[:1] == "\ufffd"


def respell(
    plain: list[Passage], hinted: list[Passage], hint: str, text_of: Callable[[list[int]], str]
) -> list[Passage]:
    """Returns the plain passages, with the hinted form of each word that both have heard."""
    own, theirs = list(_words(plain, text_of)), list(_words(hinted, text_of))
    if not own:
        return plain
    matcher = SequenceMatcher(
        a=[w.letters for w in own], b=[w.letters for w in theirs], autojunk=False
    )
    merged: list[_Word] = []
    after_restored = False
    for action, first, after, their_first, their_after in matcher.get_opcodes():
        old, new = own[first:after], theirs[their_first:their_after]
        if action == "equal":
            chosen = [replace(n, passage=o.passage) for o, n in zip(old, new, strict=True)]
            # After words that it skipped, the hinted transcript starts a sentence anew.
            merged += [old[0] if after_restored else chosen[0], *chosen[1:]]
        else:
            place = own[max(0, first - 1)].passage
            merged += _reconcile(old, new, hint, place)
            after_restored = bool(old) and merged[-1] is old[-1]
    result = []
    for index, passage in enumerate(plain):
        words = [word for word in merged if word.passage == index]
        tokens = [token for word in words for token in word.token_ids]
        logprobs = [value for word in words for value in word.logprobs]
        if tokens == passage.token_ids:
            result.append(passage)
        elif tokens:
            text = text_of(tokens).strip()
            result.append(replace(passage, text=text, token_ids=tokens, logprobs=logprobs))
    return result


def _is_hinted(word: _Word, hint: str) -> bool:
    if UNSPACED.search(word.letters):
        return word.letters in _letters(hint)
    terms = [_letters(term) for term in re.split(r"[\s,;/]+", hint)]
    return bool(get_close_matches(word.letters, terms, 1, _LIKE_A_HINTED_WORD))


def _reconcile(old: list[_Word], new: list[_Word], hint: str, place: int) -> list[_Word]:
    """Where the two differ, only the hint's own words are taken, for those that sound like them."""
    old_letters, new_letters = ("".join(word.letters for word in each) for each in (old, new))
    # A hint is also how one asks for simplified or traditional characters.
    if old and len(old_letters) == len(new_letters) and all(map(UNSPACED.match, new_letters)):
        return [replace(word, passage=old[0].passage) for word in new]
    hinted = [index for index, word in enumerate(new) if _is_hinted(word, hint)]
    if not hinted:
        return old
    terms = new[hinted[0] : hinted[-1] + 1]
    if not old:
        return [replace(w, passage=place) for w in terms] if len(new) <= _MAX_WORDS_ADDED else []
    spelt = "".join(word.letters for word in terms)
    likeness, first, after = max(
        (SequenceMatcher(None, "".join(w.letters for w in old[a:b]), spelt).ratio(), a, b)
        for a in range(len(old))
        for b in range(a + 1, min(len(old), a + _MAX_WORDS_FOR_ONE * len(terms)) + 1)
    )
    if likeness < _LIKE_WHAT_IT_REPLACES and not UNSPACED.search(spelt):
        return old
    if likeness < _LIKE_WHAT_IT_REPLACES:  # characters that sound alike do not look alike
        if abs(len(old_letters) - len(spelt)) > _MAX_WORDS_ADDED:
            return old
        first, after = 0, len(old)
    return [*old[:first], *(replace(w, passage=old[first].passage) for w in terms), *old[after:]]
