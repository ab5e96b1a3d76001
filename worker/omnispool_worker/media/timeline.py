"""From a stream's timestamps to seconds since the file's start."""

import av

from omnispool.schemas.results import WarningCode
from omnispool_worker.media.container import Media

MAX_GAP_SECONDS = 3600
# A smaller step back is jitter, which a later frame makes up for.
RESET_SECONDS = 1


class Timeline:
    """Places one stream's frames in time, and closes absurd jumps."""

    def __init__(self, media: Media, stream: av.stream.Stream, start: float = 0) -> None:
        self._media = media
        self._tick = float(stream.time_base or 0)
        self._offset = start - media.origin
        self._warned = False

    def anchor(self, timestamp: int, seconds: float) -> None:
        """Says at what time this timestamp lies, after a jump that left the demuxer guessing."""
        self._offset = seconds - timestamp * self._tick

    def seconds(self, timestamp: int) -> float:
        """Converts a timestamp to seconds since the file's start."""
        return timestamp * self._tick + self._offset

    def place(self, timestamp: int | None, expected: float) -> float:
        """Returns when a frame starts. One that cannot be placed goes where the last one ended."""
        if timestamp is None or not self._tick:
            return expected
        seconds = self.seconds(timestamp)
        jump = seconds - expected
        if -RESET_SECONDS <= jump <= MAX_GAP_SECONDS:
            return seconds
        # The clock was reset, as where recordings were joined end to end.
        self._offset -= jump
        if jump > 0 and not self._warned:
            self._warned = True
            self._media.warn(
                WarningCode.TIMELINE_JUMP,
                f"has timestamps that jump {jump:.0f} s ahead at {expected:.1f} s. The gap was "
                "closed, so later times are counted without it.",
            )
        return expected
