"""Choosing where a transcript's clips begin and end, which is always between words."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from omnispool.schemas.requests import ClipOptions
from omnispool.schemas.results import Segment, Word

# A clip includes up to this much of the pause at each end, since a word's times may be off by about
# half as much.
_MARGIN_SECONDS = 0.2
_LONGEST_JOINED_PAUSE_SECONDS = 2


@dataclass
class Utterance:
    words: list[Word]
    # The segment of the first word. All the words share its speaker, channel and language.
    segment: Segment
    start: float = 0
    end: float = 0

    @property
    def spoken_seconds(self) -> float:
        return self.words[-1].end - self.words[0].start


def find_utterances(
    segments: list[Segment], options: ClipOptions, start: float, end: float
) -> list[Utterance]:
    """Returns the utterances, sorted by start. `start` and `end` are the bounds of the sound."""
    found = []
    for channel in {segment.channel for segment in segments}:
        pieces = [
            Utterance(words, segment)
            for segment in segments
            if segment.channel == channel and segment.words
            for words in _cut_at_pauses(segment.words, options.max_seconds)
        ]
        utterances = _with_short_ones_joined(pieces, options)
        _set_times(utterances, options.max_seconds, start, end)
        found += [
            each
            for each in utterances
            if max(0.01, options.min_seconds)
            <= round(each.end - each.start, 3)
            <= options.max_seconds
        ]
    return sorted(found, key=lambda each: (each.start, each.segment.channel or 0))


def _cut_at_pauses(words: list[Word], max_seconds: float) -> Iterator[list[Word]]:
    if len(words) == 1 or words[-1].end - words[0].start <= max_seconds:
        yield words
        return

    def merit(place: int) -> float:
        """Scores a cut. It favours a long pause, punctuation, and parts of similar length."""
        has_punctuation = not words[place - 1].word[-1:].isalnum()
        balance = min(place, len(words) - place) / len(words)
        return words[place].start - words[place - 1].end + 0.1 * has_punctuation + 0.2 * balance

    place = max(range(1, len(words)), key=merit)
    yield from _cut_at_pauses(words[:place], max_seconds)
    yield from _cut_at_pauses(words[place:], max_seconds)


def _with_short_ones_joined(pieces: list[Utterance], options: ClipOptions) -> list[Utterance]:
    joined = pieces[:1]
    for piece in pieces[1:]:
        last = joined[-1]
        if (
            min(last.spoken_seconds, piece.spoken_seconds) < options.min_seconds
            and last.segment.speaker == piece.segment.speaker
            and last.segment.language == piece.segment.language
            and piece.words[0].start - last.words[-1].end <= _LONGEST_JOINED_PAUSE_SECONDS
            and piece.words[-1].end - last.words[0].start <= options.max_seconds
        ):
            last.words = [*last.words, *piece.words]
        else:
            joined.append(piece)
    return joined


def _set_times(utterances: list[Utterance], max_seconds: float, start: float, end: float) -> None:
    """Sets each utterance's start and end, padded at most half way to its neighbours."""
    middles = ((a.words[-1].end + b.words[0].start) / 2 for a, b in pairwise(utterances))
    for each, (earliest, latest) in zip(utterances, pairwise([start, *middles, end]), strict=False):
        first, last = each.words[0].start, each.words[-1].end
        margin = max(0, min(_MARGIN_SECONDS, (max_seconds - each.spoken_seconds) / 2 - 0.001))
        each.start = round(min(first, max(earliest, first - margin)), 3)
        each.end = round(max(last, min(latest, last + margin)), 3)
