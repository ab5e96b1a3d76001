"""Converts a stream's timestamps to seconds since the file's start."""

import av

from omnispool.schemas.results import WarningCode
from omnispool_worker.media.container import Media

MAX_GAP_SECONDS = 3600
# A timestamp that goes back by more than this is a reset of the clock. Less is only jitter.
RESET_SECONDS = 1


class Timeline:
    """Gives each frame of one stream a time, closing implausible jumps in its timestamps."""

    def __init__(self, media: Media, stream: av.stream.Stream, start: float = 0) -> None:
        self._media = media
        self._tick = float(stream.time_base or 0)
        self._offset = start - media.origin
        self._warned = False

    def anchor(self, timestamp: int, seconds: float) -> None:
        """Sets the time of `timestamp`, which the demuxer can only guess after a byte seek."""
        self._offset = seconds - timestamp * self._tick

    def seconds(self, timestamp: int) -> float:
        return timestamp * self._tick + self._offset

    def place(self, timestamp: int | None, expected: float) -> float:
        """Returns when a frame starts, or `expected` if its timestamp is missing or implausible."""
        if timestamp is None or not self._tick:
            return expected
        seconds = self.seconds(timestamp)
        jump = seconds - expected
        if -RESET_SECONDS <= jump <= MAX_GAP_SECONDS:
            return seconds
        # The clock was reset, as in concatenated recordings, so shift all later timestamps too.
        self._offset -= jump
        if jump > 0 and not self._warned:
            self._warned = True
            self._media.warn(
                WarningCode.TIMELINE_JUMP,
                f"has timestamps that jump {jump:.0f} s ahead at {expected:.1f} s. The gap was "
                "closed, so later times are counted without it.",
            )
        return expected
