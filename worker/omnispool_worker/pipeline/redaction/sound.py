"""A copy of a recording's sound in which what was hidden is silent."""

import asyncio
import tempfile
from bisect import bisect_left, bisect_right
from contextlib import aclosing

from omnispool.errors import Code, TransientFault
from omnispool.schemas.results import Result, WarningCode
from omnispool_worker.media.audio.copying import DecodeSound, SilencedFlac
from omnispool_worker.metrics import stage
from omnispool_worker.pipeline.attempt import Attempt

# A word's times may be off, so the silence reaches to its neighbours, and a little into them.
_MARGIN_SECONDS, _FURTHEST_SECONDS = 0.15, 1.0
# Nobody knows what was said in these stretches.
_NOT_WRITTEN_DOWN = (
    WarningCode.SPEECH_NOT_TRANSCRIBED,
    WarningCode.OUTPUT_CUT_OFF,
    WarningCode.OUTPUT_LOOPED,
)


def stretches_to_silence(result: Result) -> list[tuple[float, float]]:
    """Returns the start and end of each, in seconds. They may overlap."""
    words = [word for segment in result.segments for word in segment.words or []]
    starts, ends = sorted(word.start for word in words), sorted(word.end for word in words)
    stretches = []
    for hidden in result.redactions or []:
        start, end = hidden.start - _FURTHEST_SECONDS, hidden.end + _FURTHEST_SECONDS
        if before := bisect_right(ends, hidden.start):
            start = max(start, ends[before - 1])
        if (after := bisect_left(starts, hidden.end)) < len(starts):
            end = min(end, starts[after])
        stretches.append((start - _MARGIN_SECONDS, end + _MARGIN_SECONDS))
    return stretches + [
        (warning.start, warning.end)
        for warning in result.warnings
        if warning.code in _NOT_WRITTEN_DOWN and warning.start is not None and warning.end
    ]


async def store_redacted_sound(attempt: Attempt, result: Result) -> None:
    """Decodes the input once more, and gives the result its `artifacts.audio`."""
    name, track = attempt.input_name(0), result.inputs[0].track or 0
    command = DecodeSound(name, attempt.limits, track, attempt.wanted)
    stretches = await asyncio.to_thread(stretches_to_silence, result)
    try:
        with tempfile.TemporaryFile() as file:
            flac = SilencedFlac(file, stretches, attempt.wanted.start)
            async with aclosing(attempt.budgets.decode(command, attempt.sources[0])) as blocks:
                async for block in blocks:
                    with stage("redact"):
                        await asyncio.to_thread(flac.add, block.samples)
            await asyncio.to_thread(flac.finish)
            result.artifacts["audio"] = await asyncio.to_thread(attempt.work.store_audio, file)
    except OSError as error:
        message = f"The redacted sound could not be saved in the worker's TMPDIR: {error.strerror}."
        raise TransientFault(Code.INTERNAL_ERROR, message) from None
