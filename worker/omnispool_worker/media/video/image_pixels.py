"""Turns an image that Pillow has decoded, in any of its modes and colour spaces, into sRGB."""

import io
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from omnispool_worker.media.video.tone_mapping import ColourTags, to_standard_colours

# To resize faster, Pillow first shrinks an image by averaging blocks of pixels, to no less than
# this multiple of the target size.
_REDUCING_GAP = 2
_LARGEST_OF_12_BITS, _LARGEST_OF_16_BITS = 4095, 65_535


def scaled_pixels(image: Image.Image, size: tuple[int, int], tags: ColourTags) -> NDArray[np.uint8]:
    """Returns RGB or RGBA pixels at `size`. It scales first, to convert fewer pixels' colours."""
    scaled = _scalable(image).resize(size, Image.Resampling.BICUBIC, reducing_gap=_REDUCING_GAP)
    if scaled.mode == "F":
        scaled = _grey_of_8_bits(np.asarray(scaled), is_float=image.mode == "F")
    mode = "RGBA" if scaled.mode == "RGBA" else "RGB"
    if (profile := image.info.get("icc_profile")) and not tags.is_hdr:
        # Ignore a colour profile that is broken or is for another image mode, as viewers do.
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            return np.asarray(
                ImageCms.profileToProfile(scaled, io.BytesIO(profile), srgb, outputMode=mode)
            )
    pixels = np.asarray(scaled.convert(mode))
    return pixels if tags.is_standard else to_standard_colours(pixels, tags)


def _scalable(image: Image.Image) -> Image.Image:
    """Returns the image in a mode whose values can be averaged."""
    if image.mode.startswith(("I", "F")):
        mode = "F"
    elif image.format == "BMP" and image.mode == "RGBA" and not image.getbbox(alpha_only=True):
        mode = "RGB"  # a BMP's fourth byte is either alpha, or unused and zero throughout
    elif image.has_transparency_data:
        mode = "RGBA"
    else:
        mode = {"1": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    return image if image.mode == mode else image.convert(mode)


def _grey_of_8_bits(values: NDArray[np.float32], is_float: bool) -> Image.Image:
    """Scales greys of more than 8 bits, which Pillow's own conversion would clip to white.

    White is 65,535 for integers that need more than 12 bits, and 1 for floats from 0 to 1, as in
    scans. Otherwise the image's largest value is white, since scientific instruments use arbitrary
    ranges, which a fixed scale would show as all black or all white.
    """
    values = np.nan_to_num(values, posinf=0, neginf=0).clip(0)
    white = max(1, float(values.max()))
    if not is_float and white > _LARGEST_OF_12_BITS:
        white = max(white, _LARGEST_OF_16_BITS)
    return Image.fromarray(np.rint(values / white * 255).astype(np.uint8))
