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
    """Returns the words that stand alone, have a name's capital, or are rare.

    A rare word is one for which the model has no single token. In a script without spaces or
    capitals, any word may be a part of a name.
    """
    terms = []
    for phrase in _BETWEEN_PHRASES.split(hint):
        words = [word.strip(" \"'“”‘’«»") for word in split_words(phrase.strip())]
        is_short = len(words) <= _MAX_WORDS_OF_A_NAME
        if phrase.isupper() and not is_short:  # these capitals mark no name
            words = [word.lower() for word in words]
        is_a_name = len(words) == 1 or (phrase.istitle() and is_short)
        for index, word in enumerate(words):
            # Neither the capital of "I" nor the second token of "we're" marks a term.
            main = max(re.split("['’]", word), key=len)
            has_a_capital = index and main != main.lower() and main != "I"
            is_rare = len(tokenizer.encode(f" {main.lower()}", add_special_tokens=False)) > 1
            if is_a_name or has_a_capital or is_rare or UNSPACED.search(word):
                terms.append(word)
    return terms
