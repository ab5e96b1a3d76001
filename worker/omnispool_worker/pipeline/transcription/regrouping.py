"""Cutting segments between their words, so that they read in the order of the speech."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise

from omnispool.schemas.results import Segment, Word
from omnispool.words import ends_a_sentence, split_at_words

# A segment is split at a pause this long if another channel has spoken, to keep turns in order. A
# shorter pause is enough after the end of a sentence.
_PAUSE_IN_A_SENTENCE_SECONDS, _PAUSE_AFTER_A_SENTENCE_SECONDS = 0.6, 0.15


def split_by_speaker(segment: Segment) -> list[Segment]:
    return _split(segment, lambda _, before, after: before.speaker != after.speaker)


def interleave_channels(segments: list[Segment]) -> list[Segment]:
    """Cuts segments at the pauses that follow speech on another channel, and sorts them."""
    pieces = []
    for channel in {segment.channel for segment in segments}:
        others = [word.start for s in segments if s.channel != channel for word in s.words or []]
        is_cut = _gives_way_to(sorted(others))
        pieces += [piece for s in segments if s.channel == channel for piece in _split(s, is_cut)]
    return sorted(pieces, key=lambda segment: segment.start)


def _gives_way_to(word_starts: list[float]) -> Callable[[Word, Word, Word], bool]:
    def is_cut(first: Word, before: Word, after: Word) -> bool:
        is_complete = ends_a_sentence(before.word)
        enough = _PAUSE_AFTER_A_SENTENCE_SECONDS if is_complete else _PAUSE_IN_A_SENTENCE_SECONDS
        another_spoke = bisect_left(word_starts, after.start) > bisect_left(
            word_starts, first.start
        )
        return another_spoke and after.start - before.end >= enough

    return is_cut


def _split(segment: Segment, is_cut: Callable[[Word, Word, Word], bool]) -> list[Segment]:
    """Cuts a segment between each two words for which `is_cut` is true.

    `is_cut` gets the first word since the last cut, and the words on each side of the gap.
    """
    words = segment.words or []
    texts = split_at_words(segment.text, [word.word for word in words])
    if not words or not texts:
        return [segment]
    cuts = [0]
    for index, (before, after) in enumerate(pairwise(words), 1):
        if is_cut(words[cuts[-1]], before, after):
            cuts.append(index)
    return [
        segment.model_copy(
            update={
                "start": words[first].start,
                "end": words[after - 1].end,
                "text": "".join(texts[first:after]).strip(),
                "words": words[first:after],
                "speaker": words[first].speaker,
                "starts_paragraph": None if first else segment.starts_paragraph,
            }
        )
        for first, after in pairwise([*cuts, len(words)])
    ]
