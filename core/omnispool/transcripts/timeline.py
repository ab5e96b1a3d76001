"""Looking up what was said, and what was on screen, at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from omnispool.schemas.results import Segment, Shot
from omnispool.text import join_phrases


class Speech:
    def __init__(self, segments: Sequence[Segment]) -> None:
        pieces: list[tuple[float, str]] = []
        for segment in segments:
            words = [((each.start + each.end) / 2, each.word) for each in segment.words or []]
            pieces += words or [((segment.start + segment.end) / 2, segment.text)]
        self._pieces = sorted(pieces, key=lambda piece: piece[0])
        self._times = [time for time, _ in self._pieces]

    def between(self, start: float, end: float) -> str:
        """Returns the words whose midpoint is in this span.

        A segment without word times is taken or left as a whole, by its own midpoint.
        """
        first, after = bisect_left(self._times, start), bisect_left(self._times, end)
        return join_phrases([text for _, text in self._pieces[first:after]])


def shot_at(shots: Sequence[Shot], seconds: float) -> int | None:
    """Returns the index of the shot that is on screen then, if it has a keyframe."""
    index = bisect_right(shots, seconds, key=lambda shot: shot.start) - 1
    return index if index >= 0 and shots[index].keyframe else None


def screen_segments(shots: Sequence[Shot]) -> dict[int, Segment]:
    """Returns the text on screen as segments of a transcript, by the index of their shots."""
    return {
        index: Segment(start=shot.start, end=shot.end, text=shot.text)
        for index, shot in enumerate(shots)
        if shot.text
    }
