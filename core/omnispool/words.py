"""Splits text of any script into words, using Unicode's rules and ICU's dictionaries."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from icu4py.breakers import LineBreaker, WordBreaker

from omnispool.text import UNSPACED

# ICU picks its dictionaries by script, so one locale serves every language.
_LOCALE = "en"
_CLOSING = r"""[\s"'”’»«)\]」』）]*$"""
_ENDS_A_SENTENCE = re.compile(f"[.!?…。！？؟।۔။។།]{_CLOSING}")
_ENDS_A_CLAUSE = re.compile(f"(?:[,;:，、；：،؛၊—–]|--){_CLOSING}")
_ENDS_WITH_A_TITLE = re.compile(
    r"\b(?:Mrs?|Ms|Mx|Messrs|Dra?|Prof|Rev|Fr|Hr|Sgt|Lt|Capt|Col|Gen|Gov|Sen|Hon|Sra?|Srta|Sig"
    r"|Mme|Mlle)\.?\s*$"
)


def split_words(text: str) -> list[str]:
    """Splits a text into words, each with its punctuation and the space that follows it.

    Concatenating the words gives the text back. A line may break between any two of them.
    """
    breaks = _ends(LineBreaker(text, _LOCALE)) & _ends(WordBreaker(text, _LOCALE))
    cuts = [
        cut
        for cut in sorted(breaks - {len(text)})
        if text[cut - 1].isspace() or UNSPACED.search(text, cut - 1, cut + 1)
    ]
    words: list[str] = []
    for start, end in pairwise([0, *cuts, len(text)]):
        piece = text[start:end]
        if words and not (_is_spoken(piece) and _is_spoken(words[-1])):
            words[-1] += piece
        elif piece:
            words.append(piece)
    return words


def split_into_tokens(text: str) -> list[str]:
    """Splits a text into words, punctuation and spaces, which concatenate to the text."""
    return list(WordBreaker(text, _LOCALE))


def split_for_lines(word: str) -> list[str]:
    """Splits a word where a line may break inside it, such as after a hyphen."""
    return list(LineBreaker(word, _LOCALE))


def split_at_words(text: str, words: Sequence[str]) -> list[str] | None:
    """Cuts the text into a piece for each of `words`, or returns None if one is not found."""
    starts, position = [], 0
    for word in words:
        start = text.find(word, position)
        if start < 0:
            return None
        starts.append(start)
        position = start + len(word)
    return [text[start:end] for start, end in pairwise([0, *starts[1:], len(text)])]


def ends_with_a_title(text: str) -> bool:
    """Returns whether the text ends with a title like "Mr.", which a name usually follows."""
    return bool(_ENDS_WITH_A_TITLE.search(text[-12:]))


def ends_a_sentence(text: str) -> bool:
    return bool(_ENDS_A_SENTENCE.search(text[-8:])) and not ends_with_a_title(text)


def ends_a_phrase(text: str) -> bool:
    """Returns whether the text ends with punctuation that ends a sentence or a clause."""
    return ends_a_sentence(text) or bool(_ENDS_A_CLAUSE.search(text[-8:]))


def _ends(pieces: Iterable[str]) -> set[int]:
    # Count characters here, since ICU's own offsets are in UTF-16 code units.
    return set(accumulate(map(len, pieces)))


def _is_spoken(piece: str) -> bool:
    return any(character.isalnum() for character in piece)
