"""Giving a window's words their probabilities and their times."""

import math
from bisect import bisect_left, bisect_right
from itertools import accumulate

from omnispool.schemas.results import Segment, Word
from omnispool.text import storable
from omnispool.words import split_words
from omnispool_worker.families.base import Family
from omnispool_worker.helper_models.messages import Phrase, TimeWords, WordTimes
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.transcription.recognizers.prompted import Passage
from omnispool_worker.pipeline.transcription.regrouping import split_at_pauses
from omnispool_worker.pipeline.transcription.tokens import texts_so_far


def untimed_segment(passage: Passage, family: Family) -> Segment:
    """Returns a segment whose words all have the passage's times, until they are aligned."""
    start = int(passage.window.sources[0]) * FRAME_SECONDS
    end = (int(passage.window.sources[-1]) + 1) * FRAME_SECONDS
    text = storable(passage.text)
    pieces = split_words(text)
    probabilities = _probabilities(pieces, passage, family)
    words = [
        Word(word=piece.strip(), start=start, end=end, probability=round(probability, 4))
        for piece, probability in zip(pieces, probabilities, strict=True)
    ]
    return Segment(start=start, end=end, text=text, words=words)


def _probabilities(pieces: list[str], passage: Passage, family: Family) -> list[float]:
    """Each word has the mean over the tokens that spell it, as in Whisper's own code."""
    tokens, logprobs = passage.token_ids, passage.logprobs
    spelt = [text.lstrip() for text in texts_so_far(passage, family.text_of)]
    # A token may hold part of a character, which then counts for it and for the next.
    ends = [len(text) for text in spelt]
    starts = [0, *(len(text.rstrip("\ufffd")) for text in spelt[:-1])]
    probabilities = []
    # A family may have taken a preamble off the answer.
    offsets = accumulate(map(len, pieces), initial=max(0, spelt[-1].rfind(passage.text)))
    for piece, offset in zip(pieces, offsets, strict=False):
        first = min(bisect_right(ends, offset), len(tokens) - 1)
        after = max(bisect_left(starts, offset + len(piece.rstrip())), first + 1)
        probabilities.append(sum(map(math.exp, logprobs[first:after])) / (after - first))
    return probabilities


async def align_words(
    attempt: Attempt, window: Window, segments: list[Segment], language: str | None
) -> list[Segment]:
    """Times the words of a window's untimed segments, which then take their bounds from them."""
    segments = sorted((s for s in segments if s.words), key=lambda segment: segment.start)
    if not segments:
        return []
    phrases = [Phrase(split_words(s.text), s.start, s.end) for s in segments]
    command = TimeWords(await attempt.model_helpers.weights("alignment"), window, phrases, language)
    answer: WordTimes = await attempt.ask_model_helper("align", command)
    words = [word for segment in segments for word in segment.words or []]
    for word, times in zip(words, answer.times, strict=True):
        word.start, word.end = times
    return [piece for segment in segments for piece in split_at_pauses(segment)]
