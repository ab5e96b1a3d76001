"""Ticks: samples of a video, ten a second, each with a thumbnail by which frames are compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

TICKS_A_SECOND = 10
# A picture of any shape is divided into a grid of cells with this many columns and rows.
COLUMNS, ROWS = 64, 36
CELL_SIDE = 5  # in pixels of `Thumbnail.fine`

_MEAN_OF_A_PLANE = np.full(ROWS * COLUMNS, 1 / (ROWS * COLUMNS), np.float32)
_MEAN_OF_ALL = np.tile(_MEAN_OF_A_PLANE / 3, 3)  # a dot product with this is quicker than `mean`

Cells = NDArray[np.bool_]


@dataclass(frozen=True)
class Thumbnail:
    # Each pixel's brightness. It is scaled down without averaging, to keep thin strokes of text.
    fine: NDArray[np.uint8]
    coarse: NDArray[np.float32]  # each cell's mean brightness and colour, as (3, rows, columns)

    def change_to(self, other: "Thumbnail") -> float:
        """Returns the mean difference over all cells and colours, from 0 to 255."""
        if self is other:
            return 0
        return float(np.abs(self.coarse - other.coarse).ravel() @ _MEAN_OF_ALL)

    @cached_property
    def pattern(self) -> NDArray[np.float32]:
        """`coarse` flattened, minus each plane's mean, so that a change of exposure is ignored."""
        planes = self.coarse.reshape(3, -1)
        return (planes - (planes @ _MEAN_OF_A_PLANE)[:, None]).ravel()

    @cached_property
    def is_black(self) -> bool:
        return bool(self.coarse[0].max() < 32)

    @property
    def sharpness(self) -> float:
        """The mean squared difference of adjacent pixels. Blur and fading both lower it."""
        steps = np.subtract(self.fine[::2, 1:], self.fine[::2, :-1], dtype=np.float32).ravel()
        return float(steps @ steps) / len(steps)


class Step(NamedTuple):
    """The change from one frame to a later one."""

    before: Thumbnail
    after: Thumbnail
    seconds: float  # the time at which `after` came on screen
    size: float

    @classmethod
    def between(cls, before: Thumbnail, after: Thumbnail, seconds: float) -> "Step":
        return cls(before, after, seconds, before.change_to(after))


@dataclass
class Tick:
    """One moment of a video, and what the detectors have found out about it."""

    number: int  # counted from the start of the file
    thumbnail: Thumbnail
    step: Step  # the largest change between frames since the previous tick
    frame: av.VideoFrame | None  # kept for only some ticks, since frames are large
    starts_a_shot: bool = False
    is_blended: bool = False  # in a fade or a dissolve
    is_moving: bool = False

    @property
    def seconds(self) -> float:
        return self.number / TICKS_A_SECOND


class ThumbnailMaker:
    def __init__(self) -> None:
        self._to_fine, self._to_coarse = VideoReformatter(), VideoReformatter()

    def of(self, frame: av.VideoFrame) -> Thumbnail:
        width, height = COLUMNS * CELL_SIDE, ROWS * CELL_SIDE
        fine = self._to_fine.reformat(
            frame, width, height, "yuv420p", interpolation="POINT", threads=1
        )
        coarse = self._to_coarse.reformat(
            fine, COLUMNS, ROWS, "yuv444p", interpolation="AREA", threads=1
        )
        brightness = fine.to_ndarray()[:height].astype(np.uint8, copy=False)
        return Thumbnail(brightness, coarse.to_ndarray().astype(np.float32))
