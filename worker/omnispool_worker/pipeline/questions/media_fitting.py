"""Plans how to fit a question's media into the model's context, before any of it is decoded."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from omnispool.errors import Code, PermanentFault
from omnispool_worker.families.chat import ChatFamily, Detail
from omnispool_worker.media.audio.mixing import SAMPLE_RATE
from omnispool_worker.media.video.canvas import fit_size
from omnispool_worker.media.video.scenes import MediaInfo, Scene

# A long video is cut into windows of about this length, each shown to the model at the highest
# resolution and frame rate that fit in a request.
VIDEO_WINDOW_SECONDS = 60
# Plans allow for this much extra media, since decoding can yield slightly more than the length that
# was measured from the packets.
SLACK_SECONDS = 0.25

Excess = Callable[[list[Scene]], str | None]


@dataclass(frozen=True)
class ScenePlan:
    """How finely to decode an input, and the most seconds or pages to send in one request."""

    detail: Detail
    max_seconds: float
    max_pages: int | None = None


def pixels_for(info: MediaInfo, detail: Detail) -> int:
    """Returns the pixel limit for each of the input's pictures, or 0 if none are used."""
    if info.shape is None:
        return 0
    return detail.image_pixels if info.kind == "image" else detail.frame_pixels


def _blank_scene(family: ChatFamily, info: MediaInfo, detail: Detail, seconds: float) -> Scene:
    """Returns a blank scene of the right size, for counting tokens. Its arrays take no memory."""
    pictures, audio = [], None
    for shape in (info.shape, *info.later_pages) if info.shape else ():
        width, height = fit_size(*shape, pixels_for(info, detail), family.picture_multiple)
        count = 1 if info.kind == "image" else max(1, math.ceil(seconds * detail.per_second))
        pictures += [np.broadcast_to(np.uint8(0), (height, width, 3))] * count
    if info.track is not None:
        audio = np.broadcast_to(np.float32(0), round(seconds * SAMPLE_RATE))
    return Scene(info.kind if pictures else "audio", 0, seconds, pictures, audio, detail.per_second)


def plan_one_input(family: ChatFamily, info: MediaInfo, excess: Excess) -> ScenePlan:
    """Plans one scene at the highest detail that fits, or failing that several windows.

    For a multi-page image, the plan keeps as many leading pages as fit at the lowest detail.
    """

    def has_too_many(later_pages: int) -> bool:
        first_pages = replace(info, later_pages=info.later_pages[:later_pages])
        return bool(excess([_blank_scene(family, first_pages, family.details[-1], 0)]))

    later = bisect_left(range(1, len(info.later_pages) + 1), True, key=has_too_many)
    info = replace(info, later_pages=info.later_pages[:later])

    def over(detail: Detail, seconds: float) -> str | None:
        return excess([_blank_scene(family, info, detail, seconds)])

    longest = int(family.max_scene_seconds)
    whole = [] if info.longer or info.seconds > longest else [info.seconds + SLACK_SECONDS]
    for seconds in [*whole, VIDEO_WINDOW_SECONDS if info.shape else longest]:
        for detail in family.details:
            if not over(detail, min(seconds, longest)):
                return ScenePlan(detail, min(seconds, longest), max_pages=1 + later)
    detail = family.details[-1]
    seconds = bisect_left(range(1, longest + 1), True, key=lambda n: bool(over(detail, n)))
    shortest = max(2, 1 / detail.per_second) if info.shape else 2
    if seconds < shortest:
        raise PermanentFault(
            Code.CONTEXT_EXCEEDED,
            f"The prompt leaves no room for the media: the least of it makes "
            f"{over(detail, shortest)}. Shorten the prompt or lower `max_tokens`.",
        )
    return ScenePlan(detail, seconds)


def plan_several_inputs(family: ChatFamily, infos: dict[str, MediaInfo], excess: Excess) -> Detail:
    """Returns the highest detail at which all the inputs fit in one request."""
    for slack in (SLACK_SECONDS, 0):
        for detail in family.details:
            scenes = [_blank_scene(family, s, detail, s.seconds + slack) for s in infos.values()]
            reason = excess(scenes)
            if not reason:
                return detail
    raise inputs_too_large(infos, str(reason))


def inputs_too_large(infos: dict[str, MediaInfo], reason: str) -> PermanentFault:
    """Returns the error for inputs that do not fit in one request, listing their sizes."""
    sizes = "; ".join(f"{name}: {_size_in_words(info)}" for name, info in infos.items())
    return PermanentFault(
        Code.CONTEXT_EXCEEDED,
        f"At the lowest detail the inputs make {reason}. They are: {sizes}. Send fewer or shorter "
        "ones. A single input may be of any length.",
    )


def _size_in_words(info: MediaInfo) -> str:
    if info.kind != "image":
        return f"{info.seconds:.1f} s of {info.kind}"
    return f"{1 + len(info.later_pages)} pages" if info.later_pages else "an image"
