"""What a task made of its media, in one stretch or in all, before that becomes a result. Pure."""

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
    """Holds each window's outcome, and the segments made of them. A step stores one."""

    windows: list[W]
    segments: list[Segment]
    inputs: list[InputSummary]
    notices: list[Notice]  # about the inputs
    skipped_seconds: float = 0
    timings: dict[str, float] = {}


def check_range_was_inside(name: MediaName, report: DecodingReport) -> None:
    """Raises if the file ended before the range began."""
    start = report.summary.start
    if start and not report.summary.duration:
        raise PermanentFault(
            Code.RANGE_OUTSIDE_MEDIA,
            f"{name} is {report.reached_seconds:.2f} s long, so `start` ({start:.10g} s) lies "
            "outside it. Both `start` and `end` are in seconds.",
        )


def join_readings(readings: list[Reading[W]], name: MediaName) -> Reading[W]:
    """Joins the readings of one input's consecutive stretches."""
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
    """What every stretch says is about the file, and is said once. The rest get their times."""
    said = Counter(message for each in readings for message in {n.message for n in each.notices})
    notices = []
    for index, reading in enumerate(readings):
        times = {"start": reading.inputs[0].start or 0, "end": reading.inputs[0].end}
        for notice in reading.notices:
            if notice.code == WarningCode.SOUND_SKIPPED:
                continue  # it is summed over all, since each stretch may have had too little
            if said[notice.message] < len(readings):
                notices.append(notice.model_copy(update=times))
            elif index == 0:
                notices.append(notice)
    return notices
