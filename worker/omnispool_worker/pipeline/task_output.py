"""A task's output for some media before it becomes a result, and the joining of such outputs."""

from collections import Counter
from typing import Generic, TypeVar

from pydantic import BaseModel

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import InputSummary, Notice, Segment, WarningCode
from omnispool_worker.media.audio.speech_finder import skipped_sound_warnings
from omnispool_worker.media.container import MediaName
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.pipeline.shots.timeline import ShotsOfARange

W = TypeVar("W", bound=BaseModel)


class TaskOutput(BaseModel, Generic[W]):
    """The windows' outcomes and the segments for one stretch, or for all of a job's media."""

    windows: list[W]
    segments: list[Segment]
    inputs: list[InputSummary]
    notices: list[Notice]  # warnings about the inputs, as opposed to single windows
    shots: ShotsOfARange | None = None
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


def join_outputs(outputs: list[TaskOutput[W]], name: MediaName) -> TaskOutput[W]:
    """Joins the outputs of one input's consecutive stretches."""
    first, last = outputs[0].inputs[0], outputs[-1].inputs[0]
    duration = round(last.end - (first.start or 0), 3)
    skipped = sum(output.skipped_seconds for output in outputs)
    timings: Counter[str] = Counter()
    for output in outputs:
        timings.update(output.timings)
    shots = [output.shots for output in outputs if output.shots]
    return type(outputs[0])(
        windows=[window for output in outputs for window in output.windows],
        segments=[segment for output in outputs for segment in output.segments],
        inputs=[first.model_copy(update={"duration": duration})],
        notices=[*_joined_notices(outputs), *skipped_sound_warnings(name, skipped)],
        shots=sum(shots, ShotsOfARange()) if shots else None,
        skipped_seconds=skipped,
        timings=timings,
    )


def _joined_notices(outputs: list[TaskOutput[W]]) -> list[Notice]:
    """Merges the stretches' warnings.

    A warning that every stretch gives is about the whole file, and is kept once. Any other gets the
    times of its stretch.
    """
    said = Counter(message for each in outputs for message in {n.message for n in each.notices})
    notices = []
    for index, output in enumerate(outputs):
        times = {"start": output.inputs[0].start or 0, "end": output.inputs[0].end}
        for notice in output.notices:
            if notice.code == WarningCode.SOUND_SKIPPED:
                continue  # the caller warns once, from the total over all stretches
            if said[notice.message] < len(outputs):
                notices.append(notice.model_copy(update=times))
            elif index == 0:
                notices.append(notice)
    return notices
