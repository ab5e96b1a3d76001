"""Pure functions that find which of a passage's tokens spell which part of its text."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate

from omnispool.text import storable
from omnispool.words import split_words
from omnispool_worker.pipeline.transcription.recognizer import Passage, RecognizedWord


def words_of(passage: Passage, text_of: Callable[[list[int]], str]) -> list[RecognizedWord]:
    """Splits a passage into words, each with the mean probability of the tokens that spell it."""
    pieces, logprobs = split_words(storable(passage.text)), passage.logprobs
    prefixes = [text.lstrip() for text in _prefixes(passage, text_of)]
    # A token may hold part of a character, which then counts for that token and for the next.
    ends = [len(text) for text in prefixes]
    starts = [0, *(len(text.rstrip("\ufffd")) for text in prefixes[:-1])]
    # The tokens may start with a preamble that was stripped from `passage.text`, so skip it.
    offsets = accumulate(map(len, pieces), initial=max(0, prefixes[-1].rfind(passage.text)))
    words = []
    for piece, offset in zip(pieces, offsets, strict=False):
        first = min(bisect_right(ends, offset), len(prefixes) - 1)
        after = max(bisect_left(starts, offset + len(piece.rstrip())), first + 1)
        probability = sum(map(math.exp, logprobs[first:after])) / (after - first)
        words.append(RecognizedWord(piece, probability))
    return words


def _prefixes(passage: Passage, text_of: Callable[[list[int]], str]) -> list[str]:
    """Returns the text up to each token, since a token alone may be part of a character."""
    tokens = passage.token_ids
    return [text_of(tokens[: index + 1]) for index in range(len(tokens))]


def divided(
    passage: Passage, texts: list[str], text_of: Callable[[list[int]], str]
) -> list[Passage]:
    """Cuts a passage into these pieces of its text, each with only its own tokens.

    The text may differ from what the tokens spell, as when a number is written in digits.
    """
    if len(texts) == 1:
        return [replace(passage, text=texts[0])]
    tokens, whole = passage.token_ids, text_of(passage.token_ids)
    token_ends = [len(text.rstrip()) for text in _prefixes(passage, text_of)]
    blocks = SequenceMatcher(None, passage.text, whole, autojunk=False).get_opcodes()
    cuts, position = [0], 0
    for text in texts[:-1]:
        position = max(position, passage.text.find(text, position)) + len(text)
        kind, _, end, _, spelt_end = next((b for b in blocks if position <= b[2]), blocks[-1])
        cuts.append(bisect_right(token_ends, spelt_end - (end - position) * (kind == "equal")))
    return [
        replace(passage, text=text, token_ids=tokens[a:b], logprobs=passage.logprobs[a:b])
        for text, a, b in zip(texts, cuts, [*cuts[1:], len(tokens)], strict=False)
    ]
