"""Working on passages word by word: comparing two, making one of both, and dividing one. Pure."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from omnispool.text import UNSPACED
from omnispool_worker.pipeline.transcription.recognizers.prompted import Passage

_AROUND_A_WORD = re.compile(r"""^[\s"'“‘«(¿¡「]+|[\s"'”’»).,;:!?…。，、！？」।؟،]+$""")


@dataclass(frozen=True)
class Word:
    """Holds one word's tokens, and the index of its passage."""

    token_ids: list[int]
    logprobs: list[float]
    letters: str
    passage: int


def bare_letters(text: str) -> str:
    """Returns a word without case, or the punctuation around it."""
    return _AROUND_A_WORD.sub("", text.casefold())


def _words(passages: list[Passage], text_of: Callable[[list[int]], str]) -> Iterator[Word]:
    """In a script without spaces, each token that completes a character ends a word."""
    for index, passage in enumerate(passages):
        tokens, start = passage.token_ids, 0
        for end in range(1, len(tokens) + 1):
            text, following = text_of(tokens[start:end]), text_of(tokens[end : end + 1])
            is_unspaced = UNSPACED.search(text) and not text.endswith("\ufffd")
            is_cut = following[:1].isspace() or (is_unspaced and _starts_a_word(following))
            if end == len(tokens) or (is_cut and bare_letters(text)):
                yield Word(
                    tokens[start:end], passage.logprobs[start:end], bare_letters(text), index
                )
                start = end


def _starts_a_word(token_text: str) -> bool:
    return token_text[:1].isalnum() or token_text[:1] == "\ufffd"


def spelt(words: list[Word]) -> str:
    """Returns their letters in one run."""
    return "".join(word.letters for word in words)


def differences(
    first: list[Passage], second: list[Passage], text_of: Callable[[list[int]], str]
) -> list[tuple[str, list[Word], list[Word]]]:
    """Returns difflib's steps from the first's words to the second's, or none if it has none."""
    own, theirs = list(_words(first, text_of)), list(_words(second, text_of))
    matcher = SequenceMatcher(
        a=[word.letters for word in own], b=[word.letters for word in theirs], autojunk=False
    )
    return [(act, own[a:b], theirs[c:d]) for act, a, b, c, d in matcher.get_opcodes() if own]


def texts_so_far(passage: Passage, text_of: Callable[[list[int]], str]) -> list[str]:
    """Returns the text up to each token, since a token alone may be part of a character."""
    tokens = passage.token_ids
    return [text_of(tokens[: index + 1]) for index in range(len(tokens))]


def divided(
    passage: Passage, texts: list[str], text_of: Callable[[list[int]], str]
) -> list[Passage]:
    """Returns a passage for each of the pieces of its text, with only that piece's tokens."""
    if len(texts) == 1:
        return [replace(passage, text=texts[0])]
    tokens, whole = passage.token_ids, text_of(passage.token_ids)
    token_ends = [len(text.rstrip()) for text in texts_so_far(passage, text_of)]
    cuts, position = [0], 0
    for text in texts[:-1]:
        position = max(position, whole.find(text, position)) + len(text)
        cuts.append(bisect_right(token_ends, position))
    return [
        replace(passage, text=text, token_ids=tokens[a:b], logprobs=passage.logprobs[a:b])
        for text, a, b in zip(texts, cuts, [*cuts[1:], len(tokens)], strict=False)
    ]


def with_words(
    passages: list[Passage], words: list[Word], text_of: Callable[[list[int]], str]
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
