"""Cuts a result into what is embedded: passages of speech or of text on screen, and keyframes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from textwrap import wrap

from omnispool.schemas.results import Result, Segment
from omnispool.schemas.search import HitKind
from omnispool.text import join_phrases
from omnispool.transcripts.timeline import screen_segments, shot_at

# Segments are joined until a passage has the least length, and text over the most is split. Search
# needs enough context in each vector, but not several topics.
_LEAST_CHARACTERS, _MOST_CHARACTERS = 80, 400
_LONGEST_PAUSE_SECONDS = 3


@dataclass(frozen=True)
class Passage:
    """The part of a result that one vector represents. A search returns it as a hit."""

    kind: HitKind
    start: float
    end: float
    text: str
    shot: int | None


def passages_of(result: Result) -> list[Passage]:
    shots = result.shots or []
    said = [
        Passage("speech", each.start, each.end, each.text, shot_at(shots, each.start))
        for each in _joined(result.segments)
    ]
    written = [
        Passage("screen", each.start, each.end, each.text, index if shots[index].keyframe else None)
        for index, each in screen_segments(shots).items()
    ]
    return [
        replace(passage, text=piece)
        for passage in (*said, *written)
        for piece in wrap(passage.text, _MOST_CHARACTERS)
    ]


def keyframes_of(result: Result) -> list[Passage]:
    return [
        Passage("picture", shot.start, shot.end, (shot.text or "")[:_MOST_CHARACTERS], index)
        for index, shot in enumerate(result.shots or [])
        if shot.keyframe
    ]


def _joined(segments: list[Segment]) -> Iterator[Segment]:
    passage = None
    for segment in segments:
        if passage and _wants_more(passage, segment):
            text, end = join_phrases([passage.text, segment.text]), max(passage.end, segment.end)
            passage = Segment(start=passage.start, end=end, text=text)
        else:
            yield from [passage] if passage else []
            passage = segment
    yield from [passage] if passage else []


def _wants_more(passage: Segment, following: Segment) -> bool:
    is_close = following.start - passage.end <= _LONGEST_PAUSE_SECONDS
    fits = len(passage.text) + len(following.text) < _MOST_CHARACTERS
    return len(passage.text) < _LEAST_CHARACTERS and is_close and fits
