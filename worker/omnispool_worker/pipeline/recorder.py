"""Saving an attempt's checkpoints, progress and streamed segments while it runs."""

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
    """Buffers an attempt's finished windows and segments, and saves them to Postgres."""

    def __init__(
        self,
        checkpoints: dict[str, dict[str, Any]],
        save: Callable[[Advance], Awaitable[None]],
        # True if the job goes on after this step, with more of a split recording or with questions.
        more_follows: bool = False,
        # False if segments must not be streamed: they will be redacted or replaced by a script.
        gives_text: bool = True,
    ) -> None:
        self.checkpoints, self._gives_text = checkpoints, gives_text
        self.segments: list[Segment] = []  # every segment so far, saved or not
        self._save = save
        # A client's stream of segments moves on to the job's next step only after a batch marked
        # `is_last`. That batch also shows whether an earlier attempt streamed more text than this
        # one. So it is needed only if a step follows or an earlier attempt left checkpoints.
        # Otherwise the job's result delivers the remaining segments.
        self._needs_last_batch = gives_text and (more_follows or bool(checkpoints))
        self._unsaved, self._batches = Advance(), 0
        self._saving = asyncio.Lock()

    def estimate_length(self, seconds: float, share: float) -> None:
        """Estimates the media's length, given that `seconds` are this `share` of it."""
        if share > 0:
            self._unsaved.expected_seconds = seconds / share

    def add_window(self, key: str, outcome: dict[str, Any]) -> None:
        self._unsaved.windows[key] = outcome

    def add_segments(self, segments: list[Segment], *, is_last: bool = False) -> None:
        self.segments += segments
        if self._needs_last_batch if is_last else segments and self._gives_text:
            # Omit `model`: segments show it only if the job used several, which is not known yet.
            values = [segment.model_dump(mode="json", exclude={"model"}) for segment in segments]
            self._unsaved.batches.append(SegmentBatch(self._batches, values, is_last))
            self._batches += 1

    async def save(self, progress: float = 0) -> None:
        """Saves the buffer. During an outage it is kept for the next call, and work goes on."""
        self._unsaved.progress = max(self._unsaved.progress, progress)
        with suppress(Outage):
            await self._save_all()

    async def close(self) -> None:
        """Saves the last batch if one is needed."""
        if self._needs_last_batch:
            await self.flush()

    async def flush(self) -> None:
        """Saves the buffer, retrying until any outage is over."""
        while True:
            with suppress(Outage):
                return await self._save_all()
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)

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
