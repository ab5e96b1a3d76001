import math
from dataclasses import dataclass


@dataclass(frozen=True)
class EntryPoint:
    """A packet's byte offset and time, at which decoding can start in a file without an index."""

    offset: int
    seconds: float


@dataclass(frozen=True)
class TimeRange:
    """The part of a file to read, in seconds from its start. No `end` means to the file's end."""

    start: float = 0
    end: float | None = None
    # In a file that has no index for seeking, decoding can begin at this packet before `start`.
    entry: EntryPoint | None = None

    @property
    def is_whole(self) -> bool:
        return not self.start and self.end is None

    @property
    def limit(self) -> float:
        """`end`, or infinity if the range is open."""
        return math.inf if self.end is None else self.end

    def share_before(self, seconds: float, file_seconds: float) -> float:
        """Returns the share of the range, from 0 to 1, that lies before the time `seconds`."""
        length = min(self.limit, file_seconds) - self.start
        return min(1, max(0, seconds - self.start) / length) if length > 0 else 0


WHOLE_FILE = TimeRange()
