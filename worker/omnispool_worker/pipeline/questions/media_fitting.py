"""Fitting a question's media to the model's budget, before any of it is decoded. Pure."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from omnispool.errors import Code, PermanentFault
from omnispool_worker.families.chat import ChatFamily, Detail
from omnispool_worker.media.audio.mixing import SAMPLE_RATE
from omnispool_worker.media.video.reader import fit_size
from omnispool_worker.media.video.scenes import Scene, Survey

# Windows of video are kept about this long, with as much detail as then fits.
VIDEO_WINDOW_SECONDS = 60
# Decoding can give a few codec frames more than the packets promised.
SLACK_SECONDS = 0.25

Excess = Callable[[list[Scene]], str | None]


@dataclass(frozen=True)
class Plan:
    detail: Detail
    max_seconds: float  # of one scene


def pixels_for(survey: Survey, detail: Detail) -> int:
    if survey.shape is None:
        return 0
    return detail.image_pixels if survey.kind == "image" else detail.frame_pixels


def _stand_in(family: ChatFamily, survey: Survey, detail: Detail, seconds: float) -> Scene:
    """A scene of the right shape that takes no memory."""
    pictures, audio = [], None
    if survey.shape:
        width, height = fit_size(*survey.shape, pixels_for(survey, detail), family.picture_step)
        count = 1 if survey.kind == "image" else max(1, math.ceil(seconds * detail.per_second))
        pictures = [np.broadcast_to(np.uint8(0), (height, width, 3))] * count
    if survey.track is not None:
        audio = np.broadcast_to(np.float32(0), round(seconds * SAMPLE_RATE))
    return Scene(
        survey.kind if pictures else "audio", 0, seconds, pictures, audio, detail.per_second
    )


def plan_one(family: ChatFamily, survey: Survey, excess: Excess) -> Plan:
    """In one scene at the closest detail that fits; failing that, in windows."""

    def over(detail: Detail, seconds: float) -> str | None:
        return excess([_stand_in(family, survey, detail, seconds)])

    longest = int(family.max_scene_seconds)
    whole = [] if survey.longer or survey.seconds > longest else [survey.seconds + SLACK_SECONDS]
    for seconds in [*whole, VIDEO_WINDOW_SECONDS if survey.shape else longest]:
        for detail in family.details:
            if not over(detail, min(seconds, longest)):
                return Plan(detail, min(seconds, longest))
    detail = family.details[-1]
    seconds = bisect_left(range(1, longest + 1), True, key=lambda n: bool(over(detail, n)))
    shortest = max(2, 1 / detail.per_second) if survey.shape else 2
    if seconds < shortest:
        raise PermanentFault(
            Code.CONTEXT_EXCEEDED,
            f"The prompt leaves no room for the media: the least of it makes "
            f"{over(detail, shortest)}. Shorten the prompt or lower `max_tokens`.",
        )
    return Plan(detail, seconds)


def plan_several(family: ChatFamily, surveys: dict[str, Survey], excess: Excess) -> Detail:
    """Several inputs share one request, or the question could not be about them together."""
    for slack in (SLACK_SECONDS, 0):
        for detail in family.details:
            scenes = [_stand_in(family, s, detail, s.seconds + slack) for s in surveys.values()]
            if not (reason := excess(scenes)):
                return detail
    raise too_much(surveys, str(reason))


def too_much(surveys: dict[str, Survey], reason: str) -> PermanentFault:
    sizes = "; ".join(
        f"{name}: " + ("an image" if s.kind == "image" else f"{s.seconds:.1f} s of {s.kind}")
        for name, s in surveys.items()
    )
    return PermanentFault(
        Code.CONTEXT_EXCEEDED,
        f"At the lowest detail the inputs make {reason}. They are: {sizes}. Send fewer or shorter "
        "ones. A single input may be of any length.",
    )
