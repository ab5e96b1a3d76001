"""Prepares a picture for a model: turns it upright, sizes it and gives it an opaque background."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]  # (height, width, RGB)
Shape = tuple[float, float]  # a picture's upright width and height

# Models fail on very narrow pictures, so those are padded to this aspect ratio.
MAX_ASPECT = 8
# A picture is stretched by up to this factor to fill its canvas, which models tolerate. Any space
# that remains becomes black bars.
_MAX_DISTORTION = 1.25
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# A transparent picture is put on one of these shades: white, black or grey, preferred in order.
_BACKGROUNDS = (255, 0, 128)
# A shape cannot be made out against a background that is closer to its brightness than this.
_MIN_CONTRAST = 64
# The first of _BACKGROUNDS that is nearly as good as the best is used. It may hide at most this
# share of the picture's outlines beyond what the best background hides.
_NEGLIGIBLE_SHARE = 0.02


class Turn(NamedTuple):
    """The operations that make a stored picture upright. They apply in the order of the fields."""

    swap: bool = False  # rows become columns
    mirror: bool = False  # left becomes right
    flip: bool = False  # top becomes bottom

    def applied_to(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        pixels = pixels.transpose(1, 0, 2) if self.swap else pixels
        return pixels[:: -1 if self.flip else 1, :: -1 if self.mirror else 1]


def fit_size(width: float, height: float, max_pixels: int, multiple: int = 1) -> tuple[int, int]:
    """Returns the closest (width, height) within `max_pixels`, in multiples of `multiple`."""
    width, height = max(width, height / MAX_ASPECT), max(height, width / MAX_ASPECT)
    scale = min(1, math.sqrt(max_pixels / (width * height)))
    short, long = (max(1, round(side * scale / multiple)) for side in sorted((width, height)))
    short = min(short, max(1, math.isqrt(max_pixels) // multiple))
    long = max(1, min(long, max_pixels // (short * multiple**2)))
    return (
        (long * multiple, short * multiple)
        if width >= height
        else (short * multiple, long * multiple)
    )


class Canvas:
    """A black rectangle that is as close to `shape` as a model allows."""

    def __init__(self, shape: Shape, max_pixels: int, multiple: int) -> None:
        self._columns, self._rows = fit_size(*shape, max_pixels, multiple)

    def size_for(self, shape: Shape) -> tuple[int, int]:
        """Returns the (width, height) to which a picture of this shape must be scaled."""
        width, height = shape
        scale = _MAX_DISTORTION * min(self._columns / width, self._rows / height)
        return (
            max(1, min(self._columns, round(width * scale))),
            max(1, min(self._rows, round(height * scale))),
        )

    def holding(self, pixels: NDArray[np.uint8]) -> Picture:
        """Returns the canvas with these RGB or RGBA pixels in its middle."""
        height, width, channels = pixels.shape
        picture = np.zeros((self._rows, self._columns, 3), np.uint8)
        top, left = (self._rows - height) // 2, (self._columns - width) // 2
        picture[top : top + height, left : left + width] = (
            _opaque(pixels) if channels == 4 else pixels
        )
        return picture


def _opaque(pixels: NDArray[np.uint8]) -> Picture:
    colours = pixels[..., :3]
    if pixels[..., 3].min() == 255:
        return colours
    alpha = pixels[..., 3:] / np.float32(255)
    background = _background(colours @ _LUMA, alpha[..., 0])
    return np.rint(colours * alpha + background * (1 - alpha)).astype(np.uint8)


def _background(luma: NDArray[np.floating], alpha: NDArray[np.floating]) -> int:
    """Returns the background shade against which the outlines of opaque shapes show best.

    Only outlines count, since the inside of an opaque shape looks the same on any background. A
    small caption therefore weighs more than the large photograph beside it.
    """
    around = np.pad(alpha, 1, "edge")
    neighbours = [around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]]
    # Squaring leaves little weight to soft shadows and to the noise of lossy compression.
    outline = (alpha - np.minimum.reduce([alpha, *neighbours])) ** 2
    hidden = {shade: outline[abs(luma - shade) < _MIN_CONTRAST].sum() for shade in _BACKGROUNDS}
    allowed = min(hidden.values()) + _NEGLIGIBLE_SHARE * outline.sum()
    return next(shade for shade in _BACKGROUNDS if hidden[shade] <= allowed)
