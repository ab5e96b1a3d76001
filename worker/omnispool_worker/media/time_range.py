"""The part of a file that is to be read."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class EntryPoint:
    """Says at which byte a packet lies, and at what time, in a file that has no index."""

    offset: int
    seconds: float


@dataclass(frozen=True)
class TimeRange:
    """Holds two times in seconds since the file's start. Without an end, it runs to the file's."""

    start: float = 0
    end: float | None = None
    entry: EntryPoint | None = None  # shortly before the start

    @property
    def is_whole(self) -> bool:
        """Says whether this is all of the file."""
        return not self.start and self.end is None

    @property
    def limit(self) -> float:
        """Gives the end as a number to compare with."""
        return math.inf if self.end is None else self.end

    def share_before(self, seconds: float, file_seconds: float) -> float:
        """Returns how far a time is through the range, in a file of this length."""
        length = min(self.limit, file_seconds) - self.start
        return min(1, max(0, seconds - self.start) / length) if length > 0 else 0


WHOLE_FILE = TimeRange()
