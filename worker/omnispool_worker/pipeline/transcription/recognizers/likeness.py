"""How alike two pieces of text sound, in any script."""

import re
from difflib import SequenceMatcher

from anyascii import anyascii
from jellyfish import metaphone


def romanized(text: str) -> str:
    """Returns the text's letters and digits in lower-case ASCII. Chinese becomes pinyin."""
    return re.sub("[^a-z0-9]", "", anyascii(text).lower())


def likeness(heard: str, term: str) -> float:
    """Returns a score from 0 to 1: the mean similarity of the letters and of the Metaphone codes.

    Letters alone would not match "queue" with "Kew", and Metaphone alone would match "go" with it.
    The score is 0 for different numbers, or if the term is only a part of what was heard, as
    "faithful" is of "unfaithful".
    """
    numbers = [re.findall(r"\d+", text) for text in (heard, term)]
    if all(numbers) and numbers[0] != numbers[1]:
        return 0
    heard, term = romanized(heard), romanized(term)
    sounds = metaphone(heard) or heard, metaphone(term) or term
    # One extra letter at the end is allowed, since "metformin" may be misheard as "met forming".
    is_a_part = term in heard[1:] or term in heard[:-2]
    if is_a_part and sounds[0] != sounds[1]:
        return 0
    return (SequenceMatcher(None, heard, term).ratio() + SequenceMatcher(None, *sounds).ratio()) / 2
