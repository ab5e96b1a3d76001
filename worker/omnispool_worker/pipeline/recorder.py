"""Saving an attempt's finished windows, and the text that streams give out, as they come."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from omnispool.errors import Outage
from omnispool.schemas.results import Segment
from omnispool.store.jobs.checkpoints import Advance
from omnispool.store.jobs.segments import SegmentBatch

_OUTAGE_PAUSE_SECONDS = 0.5


class Recorder:
    """Holds an attempt's checkpoints, and what it has yet to save."""

    def __init__(
        self,
        checkpoints: dict[str, dict[str, Any]],
        save: Callable[[Advance], Awaitable[None]],
        more_follows: bool = False,  # other steps, or the job's questions
        gives_text: bool = True,  # false if it is yet to be redacted
    ) -> None:
        self.checkpoints, self._gives_text = checkpoints, gives_text
        self.segments: list[Segment] = []  # all that have been given out
        self._save = save
        # A stream goes on to the next step only after a last batch, and that batch also shows
        # whether an earlier attempt gave out more. Any other job's rest comes with its result.
        self._needs_last_batch = gives_text and (more_follows or bool(checkpoints))
        self._unsaved, self._batches = Advance(), 0
        self._saving = asyncio.Lock()

    def note_reading(self, seconds: float, share: float) -> None:
        """Notes that this much of the media is this share of it, which tells its length."""
        if share > 0:
            self._unsaved.expected_seconds = seconds / share

    def add_window(self, key: str, outcome: dict[str, Any]) -> None:
        """Notes a window that has been finished."""
        self._unsaved.windows[key] = outcome

    def add_segments(self, segments: list[Segment], *, is_last: bool = False) -> None:
        """Notes the next segments of the result."""
        self.segments += segments
        if self._needs_last_batch if is_last else segments and self._gives_text:
            values = [segment.model_dump(mode="json") for segment in segments]
            self._unsaved.batches.append(SegmentBatch(self._batches, values, is_last))
            self._batches += 1

    async def save(self, progress: float = 0) -> None:
        """Saves what has been noted. In an outage the work goes on, and it waits for the next."""
        self._unsaved.progress = max(self._unsaved.progress, progress)
        with suppress(Outage):
            await self._save_all()

    async def close(self) -> None:
        """Saves the last batch if one is needed, and waits out an outage for it."""
        while self._needs_last_batch:
            with suppress(Outage):
                return await self._save_all()
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
        return None

    async def _save_all(self) -> None:
        async with self._saving:
            advance = self._unsaved
            self._unsaved = Advance(advance.progress, expected_seconds=advance.expected_seconds)
            try:
                if advance.windows or advance.batches:
                    await self._save(advance)
            except Outage:
                self._unsaved.windows |= advance.windows
                self._unsaved.batches[:0] = advance.batches
                raise
