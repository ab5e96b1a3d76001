"""Stores the keyframes that a decoder finds, and reads their text, while decoding goes on."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from contextlib import aclosing
from typing import Any

from omnispool.schemas.results import Frame
from omnispool_worker.helper_models.messages import ReadText, WrittenText
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.media.shots.decoding import DecodeShots, ShotOptions
from omnispool_worker.media.shots.finder import FoundShot, Still
from omnispool_worker.media.stretches import Splitting, Stretch
from omnispool_worker.media.time_range import TimeRange
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.shots.timeline import ShotPiece, ShotsOfARange
from omnispool_worker.pipeline.window_runner import window_key

# A question that is asked per shot or per interval is shown at most this many frames of each.
FRAMES_A_PART = 4
_STILL_SECONDS_IN_A_SHOT, _LEAST_STILL_SECONDS = 2, 0.5
# The decoder waits while this many pictures, each under a megabyte, are being stored or read. That
# bounds a job's memory.
_PICTURES_AT_ONCE = 4
# For the job's deadline, each picture counts as this many seconds of media. OCR of a keyframe takes
# about as long as transcribing that much sound on the slowest engine.
_ALLOWANCE_SECONDS = 1


def shot_options(attempt: Attempt) -> ShotOptions:
    spec = attempt.spec
    gaps = [
        _STILL_SECONDS_IN_A_SHOT if each.per == "shot" else each.per / FRAMES_A_PART
        for each in spec.questions or []
        if each.per
    ]
    # Stills are not checked for private details, so a job with `redact` keeps only keyframes.
    still_seconds = max(_LEAST_STILL_SECONDS, min(gaps)) if gaps and not spec.redact else None
    return ShotOptions(TimeRange(spec.start or 0, spec.end), still_seconds)


class ShotCollector:
    """Stores a decoder's shots and stills in the background. Leaving the block waits for that."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._started = attempt, deque[asyncio.Task[None]]()
        self.found = ShotsOfARange()

    async def __aenter__(self) -> "ShotCollector":
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        try:
            while self._started and error_type is None:
                await self._started.popleft()
        finally:
            for task in self._started:
                task.cancel()
            await asyncio.gather(*self._started, return_exceptions=True)

    async def add(self, found: FoundShot | Still) -> None:
        self._attempt.allow_time_for(_ALLOWANCE_SECONDS)
        if isinstance(found, Still):
            await self._start(self._keep_still(found))
            return
        piece = ShotPiece(
            start=found.start,
            keyframe=Frame(time=found.keyframe.seconds, uri=""),
            merit=found.merit,
            began_earlier=found.began_earlier,
        )
        self.found.pieces.append(piece)
        await self._start(self._keep_keyframe(piece, found.keyframe.jpeg))

    async def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._started.append(asyncio.create_task(work))
        if len(self._started) >= _PICTURES_AT_ONCE:
            await self._started.popleft()

    async def _keep_still(self, still: Still) -> None:
        uri = await self._attempt.pictures.store(still.jpeg)
        self.found.stills.append(Frame(time=still.seconds, uri=uri))

    async def _keep_keyframe(self, piece: ShotPiece, jpeg: bytes) -> None:
        if self._attempt.spec.screen_text:
            piece.text = await self._text_in(jpeg)
        piece.keyframe.uri = await self._attempt.pictures.store(jpeg)

    async def _text_in(self, jpeg: bytes) -> str:
        recorder = self._attempt.work.recorder
        reader = await self._attempt.model_helpers.weights("ocr")
        key = window_key(memoryview(jpeg), reader.entry)
        if saved := recorder.checkpoints.get(key):
            return str(saved["text"])
        read: WrittenText = await self._attempt.ask_model_helper("ocr", ReadText(reader, jpeg))
        text = "\n".join(read.lines)
        recorder.add_window(key, {"text": text})
        await recorder.save()
        return text


async def find_shots(
    attempt: Attempt, splitting: Splitting | None = None
) -> tuple[ShotsOfARange, DecodingReport] | None:
    """Decodes the pictures of the attempt's range. Returns None if it splits the job instead."""
    wanted, report = TimeRange(attempt.wanted.start, attempt.wanted.end), None
    command = DecodeShots(
        attempt.input_name(0), attempt.limits, shot_options(attempt), wanted, splitting
    )
    async with (
        ShotCollector(attempt) as collector,
        aclosing(attempt.budgets.decode(command, attempt.sources[0])) as messages,
    ):
        async for message in messages:
            if isinstance(message, Stretch):
                await attempt.add_step(message)
            elif isinstance(message, DecodingReport):
                report = message
            else:
                await collector.add(message)
    if report is None:
        return None
    collector.found.end = round(report.reached_seconds, 3)
    return collector.found, report
