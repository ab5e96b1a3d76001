"""Telling the names and terms of a hint from the common words of its prose."""

import re
from functools import lru_cache
from typing import Any

from omnispool.text import UNSPACED
from omnispool.words import split_words

_BETWEEN_PHRASES = re.compile(r"[,;/()\n，、。；]|[.!?:](?:\s|$)")
_MAX_WORDS_OF_A_NAME = 3


@lru_cache(16)
def find_terms(hint: str, tokenizer: Any) -> list[str]:
    """Returns the words of the hint that are probably names or technical terms.

    These are list items of one word, words capitalised like names, and rare words, for which the
    model has no single token. In a script without spaces or capitals, every word counts.
    """
    terms = []
    for phrase in _BETWEEN_PHRASES.split(hint):
        words = [word.strip(" \"'“”‘’«»") for word in split_words(phrase.strip())]
        is_short = len(words) <= _MAX_WORDS_OF_A_NAME
        if phrase.isupper() and not is_short:
            # A long phrase in all capitals is not a name, so ignore its case.
            words = [word.lower() for word in words]
        is_a_name = len(words) == 1 or (phrase.istitle() and is_short)
        for index, word in enumerate(words):
            # Judge only the longest part of a contraction, or "we're" would count as rare for
            # having two tokens. "I" is always a capital, so it is not taken for a name.
            main = max(re.split("['’]", word), key=len)
            has_a_capital = index and main != main.lower() and main != "I"
            is_rare = len(tokenizer.encode(f" {main.lower()}", add_special_tokens=False)) > 1
            if is_a_name or has_a_capital or is_rare or UNSPACED.search(word):
                terms.append(word)
    return terms
