"""Passing on each window's segments as soon as no later window can change them.

A later window can do that when channels interleave, or when a phrase to replace straddles two
segments. A job's result and its stream are both made of this output, so their words are the same.
"""

import math

from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Segment, Word
from omnispool.transcripts.replacements import LONGEST_PAUSE_SECONDS, Replacer
from omnispool_worker.pipeline.transcription.merging import WindowTranscript
from omnispool_worker.pipeline.transcription.regrouping import interleave_channels


class SegmentAssembler:
    """Takes windows in the order in which they were decoded, and gives segments in time order."""

    def __init__(self, spec: JobSpec, start: float = 0, takes_language: bool = True) -> None:
        # Segments carry only a detected language, so they get none if the model was told it.
        self._language_was_given, self._start = bool(spec.language) and takes_language, start
        self._interleaves = spec.gives_words and spec.channels == "split"
        self._replacer = Replacer(spec.replacements) if spec.replacements else None
        self._held: list[Segment] = []
        # Older segments that cannot be output until `_held[0]` is. They are kept out of `_held`, so
        # that a long run of them is not scanned again for each window.
        self._bound: list[Segment] = []
        # The segments of `_bound` that `_can_part` needs: the last to end, and each channel's last.
        self._edge_of_bound: list[Segment] = []

    def add(self, window: WindowTranscript, settled_seconds: float) -> list[Segment]:
        """Returns the segments that are final. No later window starts before `settled_seconds`."""
        for segment in window.segments:
            language = None if self._language_was_given else segment.language or window.language
            placed = segment.model_copy(update={"channel": window.channel, "language": language})
            self._held.append(_within(placed, self._start, math.inf))
        self._held.sort(key=lambda segment: segment.start)
        count = sum(segment.start < settled_seconds for segment in self._held)
        while count and not self._can_part(self._held[:count], self._held[count:], settled_seconds):
            count -= 1
        final = []
        if count:
            final, self._held = self._bound + self._held[:count], self._held[count:]
            self._bound, self._edge_of_bound = [], []
        self._set_aside(settled_seconds)
        return self._finished(final)

    def finish(self, end: float) -> list[Segment]:
        """Returns the remaining segments, clipped to `end`, since the last frame is padded."""
        return self._finished([_within(segment, 0, end) for segment in self._bound + self._held])

    def _set_aside(self, settled: float) -> None:
        """Moves the held segments that are too old for any later window to affect into `_bound`."""
        held = self._held
        while len(held) > 1 and max(held[0].end + LONGEST_PAUSE_SECONDS, held[1].start) < settled:
            self._bound.append(held.pop(0))
            edge = [*self._edge_of_bound, self._bound[-1]]
            last_of_each_channel = {segment.channel: segment for segment in edge}.values()
            ends_latest = max(edge, key=lambda segment: segment.end)
            self._edge_of_bound = [ends_latest, *last_of_each_channel]

    def _can_part(self, before: list[Segment], after: list[Segment], settled: float) -> bool:
        before = self._edge_of_bound + before
        next_start = min(settled, after[0].start if after else settled)
        if self._interleaves and max(segment.end for segment in before) > next_start:
            return False
        if self._replacer is None:
            return True
        first_after = {segment.channel: segment for segment in reversed(after)}
        for channel, last in {segment.channel: segment for segment in before}.items():
            if channel in first_after:
                if self._replacer.straddles(last, first_after[channel]):
                    return False
            elif settled - last.end <= LONGEST_PAUSE_SECONDS and self._replacer.may_go_on(last):
                return False
        return True

    def _finished(self, segments: list[Segment]) -> list[Segment]:
        if self._interleaves:
            segments = interleave_channels(segments)
        return self._replacer.apply(segments) if self._replacer else segments


def _within(segment: Segment, start: float, end: float) -> Segment:
    """Clips the times of a segment and its words to a range, in place."""
    with_times: list[Segment | Word] = [segment, *(segment.words or [])]
    for timed in with_times:
        timed.start, timed.end = (min(max(time, start), end) for time in (timed.start, timed.end))
    return segment
