"""How long a worker has been able to work without a break."""

import time

from omnispool.store.workers import SILENT_AFTER_SECONDS


class Readiness:
    """Counts the seconds since the last break, which is a long gap between calls of `note_ready`.

    An engine's restart causes such a gap, and so does suspending the process.
    """

    def __init__(self) -> None:
        self.seconds: float | None = None
        self.break_seconds: float | None = None  # the length of the last break, if any
        self._noted_at: float | None = None

    def note_ready(self) -> None:
        now = time.monotonic()
        gap = None if self._noted_at is None else now - self._noted_at
        if gap is None or gap > SILENT_AFTER_SECONDS:
            self.seconds, self.break_seconds = 0, gap
        else:
            self.seconds = (self.seconds or 0) + gap
        self._noted_at = now
