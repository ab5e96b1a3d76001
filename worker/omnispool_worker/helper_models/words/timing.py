"""Timing a window's words by one pass of the aligner."""

import re

from omnispool.words import ends_a_sentence
from omnispool_worker.helper_models.messages import Phrase, WordTimes
from omnispool_worker.helper_models.words.aligner import Aligner
from omnispool_worker.helper_models.words.warping import SpeltWord, place_words
from omnispool_worker.media.audio.windows import Window

_WORD_AND_PUNCTUATION = re.compile(r"(.+?)([.,;:!?…。，、！？\"”’)»」]*)\s*", re.DOTALL)


def time_words(
    aligner: Aligner, window: Window, phrases: list[Phrase], language: str | None
) -> WordTimes:
    """Returns a start and an end for each word of the phrases."""
    tokens: list[int] = []
    words = []
    for phrase in phrases:
        space = " "
        for piece in phrase.words:
            parts = _WORD_AND_PUNCTUATION.fullmatch(piece)
            spoken, punctuation = parts.groups() if parts else (piece, "")
            first = len(tokens)
            tokens += aligner.tokens_of(space + spoken)
            own = range(first, len(tokens))
            words.append(SpeltWord(own, phrase.start, phrase.end, ends_a_sentence(piece)))
            # The aligner reads punctuation, but no time is given to it.
            tokens += aligner.tokens_of(punctuation)
            space = " " if piece[-1].isspace() else ""
    attention = aligner.attention(window.audio(), tokens, language)
    return WordTimes(place_words(attention, words, window))
