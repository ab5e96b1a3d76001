"""Timing a window's words by one pass of the aligner."""

import re

from omnispool.words import ends_a_sentence
from omnispool_worker.helper_models.messages import Phrase, WordTimes
from omnispool_worker.helper_models.words.aligner import Aligner
from omnispool_worker.helper_models.words.warping import SpeltWord, place_words
from omnispool_worker.media.audio.windows import Window

_WORD_AND_PUNCTUATION = re.compile(r"(.+?)([.,;:!?…。，、！？\"”’)»」]*)\s*", re.DOTALL)
_DIGIT_OR_LETTERS = re.compile(r"\d|[^\W\d]+")


def time_words(
    aligner: Aligner, window: Window, phrases: list[Phrase], language: str | None
) -> WordTimes:
    """Returns a start and an end for each word of the phrases."""
    tokens: list[int] = []
    parts: list[SpeltWord] = []
    parts_of_words: list[range] = []
    for phrase in phrases:
        space = " "
        for piece in phrase.words:
            found = _WORD_AND_PUNCTUATION.fullmatch(piece)
            spoken, punctuation = found.groups() if found else (piece, "")
            own = _parts_of(spoken)
            parts_of_words.append(range(len(parts), len(parts) + len(own)))
            for index, part in enumerate(own):
                first = len(tokens)
                tokens += aligner.tokens_of((" " if index else space) + part)
                is_last = index == len(own) - 1 and ends_a_sentence(piece)
                parts.append(
                    SpeltWord(range(first, len(tokens)), phrase.start, phrase.end, is_last)
                )
            # The aligner gets the punctuation as context, but it is not part of any word's time.
            tokens += aligner.tokens_of(punctuation)
            space = " " if piece[-1].isspace() else ""
    times = place_words(aligner.attention(window.audio(), tokens, language), parts, window)
    return WordTimes([(times[own[0]][0], times[own[-1]][1]) for own in parts_of_words])


def _parts_of(word: str) -> list[str]:
    """Splits a long number into digits, each timed alone since a speaker may pause among them."""
    return _DIGIT_OR_LETTERS.findall(word) if sum(map(str.isdecimal, word)) > 2 else [word]
