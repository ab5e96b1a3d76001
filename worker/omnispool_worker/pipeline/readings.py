"""A task's output for some media before it becomes a result, and the joining of such outputs."""

from collections import Counter
from typing import Generic, TypeVar

from pydantic import BaseModel

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import InputSummary, Notice, Segment, WarningCode
from omnispool_worker.media.audio.speech_finder import skipped_sound_warnings
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder.messages import DecodingReport

W = TypeVar("W", bound=BaseModel)


class Reading(BaseModel, Generic[W]):
    """The windows' outcomes and the segments for one stretch, or for all of a job's media."""

    windows: list[W]
    segments: list[Segment]
    inputs: list[InputSummary]
    notices: list[Notice]  # warnings about the inputs, as opposed to single windows
    skipped_seconds: float = 0
    timings: dict[str, float] = {}


def check_range_was_inside(name: MediaName, report: DecodingReport) -> None:
    """Raises if the file ends before the job's `start`."""
    start = report.summary.start
    if start and not report.summary.duration:
        raise PermanentFault(
            Code.RANGE_OUTSIDE_MEDIA,
            f"{name} is {report.reached_seconds:.2f} s long, so `start` ({start:.10g} s) lies "
            "outside it. Both `start` and `end` are in seconds.",
        )


def join_readings(readings: list[Reading[W]], name: MediaName) -> Reading[W]:
    """Joins the outputs of one input's consecutive stretches."""
    first, last = readings[0].inputs[0], readings[-1].inputs[0]
    duration = round(last.end - (first.start or 0), 3)
    skipped = sum(reading.skipped_seconds for reading in readings)
    timings: Counter[str] = Counter()
    for reading in readings:
        timings.update(reading.timings)
    return type(readings[0])(
        windows=[window for reading in readings for window in reading.windows],
        segments=[segment for reading in readings for segment in reading.segments],
        inputs=[first.model_copy(update={"duration": duration})],
        notices=[*_joined_notices(readings), *skipped_sound_warnings(name, skipped)],
        skipped_seconds=skipped,
        timings=timings,
    )


def _joined_notices(readings: list[Reading[W]]) -> list[Notice]:
    """Merges the stretches' warnings.

    A warning that every stretch gives is about the whole file, and is kept once. Any other gets the
    times of its stretch.
    """
    said = Counter(message for each in readings for message in {n.message for n in each.notices})
    notices = []
    for index, reading in enumerate(readings):
        times = {"start": reading.inputs[0].start or 0, "end": reading.inputs[0].end}
        for notice in reading.notices:
            if notice.code == WarningCode.SOUND_SKIPPED:
                continue  # the caller warns once, from the total over all stretches
            if said[notice.message] < len(readings):
                notices.append(notice.model_copy(update=times))
            elif index == 0:
                notices.append(notice)
    return notices
