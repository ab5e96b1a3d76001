"""Converts HDR and wide-gamut colours to those of an ordinary screen, on which models were trained.

PyAV's FFmpeg lacks `zscale`, which its `tonemap` filter needs, and its scaler takes seconds to
build a colour table for each file. The formulas of ITU-R BT.2100 are therefore applied here, to
pictures that have already been scaled down.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The numbers by which ITU-T H.273 names transfer functions and primaries.
_PQ, _HLG = 16, 18
_BT2020, _DISPLAY_P3 = 9, 12
# These matrices take linear light to the primaries of BT.709, which are also those of sRGB.
_TO_BT709 = {
    _BT2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    _DISPLAY_P3: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT709_LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)
_SCREEN_GAMMA = 2.4  # from the standard ITU-R BT.1886
_WHITE_NITS = 203  # how bright white paper is in HDR, by BT.2408
_HLG_PEAK_NITS, _HLG_GAMMA = 1000, 1.2
# Brightness up to this share of white is unchanged. Anything brighter is compressed to fit between
# this share and white.
_KNEE = 0.5
# This percentile of brightness is taken as the picture's peak, and brighter pixels are clipped. A
# glint or a compression artefact then cannot dim the whole picture.
_PEAK_PERCENTILE = 99.5


class ColourTags(NamedTuple):
    """A file's declared colour primaries and transfer function, as ITU-T H.273 codes."""

    primaries: int = 1
    transfer: int = 1

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (_PQ, _HLG)

    @property
    def is_standard(self) -> bool:
        return not self.is_hdr and self.primaries not in _TO_BT709


def to_standard_colours(pixels: NDArray[Any], tags: ColourTags) -> NDArray[np.uint8]:
    """Converts RGB or RGBA pixels of 8 or 16 bits, whose tags are not standard, to 8 bits."""
    levels = np.iinfo(pixels.dtype).max + 1
    light = _light_by_level(tags.transfer, levels)[pixels[..., :3]]
    if tags.transfer == _HLG:
        light *= (light @ _BT2020_LUMINANCE)[..., None] ** (_HLG_GAMMA - 1)
        light *= _HLG_PEAK_NITS / _WHITE_NITS
    # Assume BT.2020 for unknown primaries, since nearly all HDR uses it.
    primaries = _BT2020 if tags.primaries not in (1, *_TO_BT709) else tags.primaries
    if primaries in _TO_BT709:
        light = light @ np.array(_TO_BT709[primaries], np.float32).T
    if tags.is_hdr:
        light = _with_highlights_compressed(light)
    signal = light.clip(0, 1) ** (1 / _SCREEN_GAMMA)
    alpha = pixels[..., 3:] / np.float32(levels - 1)
    return np.asarray(np.rint(255 * np.concatenate([signal, alpha], axis=2)), np.uint8)


@cache
def _light_by_level(transfer: int, levels: int) -> NDArray[np.float32]:
    """Returns a table from pixel value to linear light, where 1 is white (for HLG, the peak)."""
    signal = np.linspace(0, 1, levels)
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        share = ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
        light = share * 10_000 / _WHITE_NITS
    elif transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    else:
        light = signal**_SCREEN_GAMMA
    return np.asarray(light, np.float32)


def _with_highlights_compressed(light: NDArray[np.float32]) -> NDArray[np.float32]:
    """Brings the picture's peak down to white along Reinhard's curve, and keeps every hue."""
    brightest = np.maximum.reduce([light[..., channel] for channel in range(3)]).clip(_KNEE)
    above = (brightest - _KNEE) / (1 - _KNEE)
    # Take the peak from luminance rather than from the RGB channels, which chroma subsampling makes
    # overshoot at coloured edges.
    luminance = float(np.percentile(light @ _BT709_LUMINANCE, _PEAK_PERCENTILE))
    peak = max(1, (luminance - _KNEE) / (1 - _KNEE))
    compressed = (above * (1 + above / peak**2) / (1 + above)).clip(max=1)
    gain = (_KNEE + (1 - _KNEE) * compressed) / brightest
    return np.asarray(light * gain[..., None], np.float32)
