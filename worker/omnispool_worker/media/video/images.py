"""Reads image files with Pillow: a single picture, the pages of a scan, or an animation."""

import io
import re
import shutil
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

import pillow_heif
from PIL import BmpImagePlugin, ExifTags, Image, ImageFile, TiffImagePlugin, UnidentifiedImageError

from omnispool.errors import Code
from omnispool.schemas.results import WarningCode
from omnispool.text import counted
from omnispool_worker.media.container import IMAGE_PIXEL_FACTOR, MediaFile, MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BLOCK_BYTES, BlockFile
from omnispool_worker.media.signatures import image_formats
from omnispool_worker.media.time_range import WHOLE_FILE, TimeRange
from omnispool_worker.media.video.canvas import Canvas, Picture, Shape, Turn
from omnispool_worker.media.video.image_pixels import scaled_pixels
from omnispool_worker.media.video.tone_mapping import ColourTags

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
BmpImagePlugin.USE_RAW_ALPHA = True

# The file is held in memory, because several of Pillow's decoders need all of it at once.
MAX_IMAGE_BYTES = 10**9
MAX_PAGES = 2000
_ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
# These store their rows from the top down, so the start of a cut-off file is worth showing.
_READABLE_WHEN_CUT_OFF = ("JPEG", "MPO", "PNG")
# The bits of a TIFF's NewSubfileType that mark a smaller copy of another image, and a mask.
_SMALLER_COPY, _MASK = 1, 4
# Pillow reports neither an AVIF's nor a PNG's colour tags, which lie in the file's first bytes.
_COLOUR_TAGS = {"AVIF": rb"(?s)colrnclx\0(.)\0(.)", "PNG": rb"(?s)\0\0\0\x04cICP(.)(.)"}
_COLOUR_TAGS_WITHIN_BYTES = 64 * 1024
_TURNS_BY_EXIF_ORIENTATION = {
    2: Turn(mirror=True),
    3: Turn(mirror=True, flip=True),
    4: Turn(flip=True),
    5: Turn(swap=True),
    6: Turn(swap=True, mirror=True),
    7: Turn(swap=True, mirror=True, flip=True),
    8: Turn(swap=True, flip=True),
}
_DECODING_ERRORS = (
    OSError, SyntaxError, ValueError, TypeError, LookupError, EOFError, RuntimeError,
    ArithmeticError, struct.error,
)  # fmt: skip


class ImageReader(MediaFile):
    """An open image file with a current frame. No pixels are decoded until they are asked for."""

    def __init__(
        self, file: BlockFile, name: MediaName, limits: MediaLimits, wanted: TimeRange = WHOLE_FILE
    ) -> None:
        super().__init__(name, limits, wanted)
        if file.size > MAX_IMAGE_BYTES:
            predicate = f"is an image of more than {MAX_IMAGE_BYTES // 10**9} GB. Compress it."
            raise self.fault(Code.FILE_TOO_LARGE, predicate)
        self._formats = image_formats(file, name.extension)
        self._head = file.read_at(0, _COLOUR_TAGS_WITHIN_BYTES)
        self._bytes = io.BytesIO()
        shutil.copyfileobj(file.part(0), self._bytes, BLOCK_BYTES)
        self._turn = Turn()
        self._pixel_limit = limits.max_frame_pixels * IMAGE_PIXEL_FACTOR
        with self._decoding():
            self._image = image = Image.open(self._bytes, formats=self._formats)
            # An APNG may begin with a still for viewers that cannot animate.
            first = int(bool(image.info.get("default_image")))
            end = getattr(image, "n_frames", 1) if image.format in _ANIMATED_FORMATS else 1
        self.frames = range(first, end)
        if self.is_animated:
            self._pixel_limit = limits.max_frame_pixels
        self._check_size()

    @property
    def is_animated(self) -> bool:
        return len(self.frames) > 1

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """Holds Pillow to the pixel limit, and turns its errors into faults that name the file."""
        usual_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, self._pixel_limit
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except Image.DecompressionBombError:
            raise self.too_many_pixels(self._pixel_limit) from None
        except _DECODING_ERRORS as error:
            is_vague = isinstance(error, UnidentifiedImageError)
            cause = "its header is broken, or of a rare kind" if is_vague else str(error).strip()
            raise self.fault(
                Code.UNREADABLE_MEDIA,
                f"is an image that cannot be decoded ({cause}). Save it again as PNG or JPEG.",
            ) from None
        finally:
            Image.MAX_IMAGE_PIXELS = usual_limit

    def _check_size(self) -> None:
        if self._image.width * self._image.height > self._pixel_limit:
            raise self.too_many_pixels(self._pixel_limit)

    def pages(self) -> dict[int, Shape]:
        """Returns a map from each page's frame number to its width and height, in reading order.

        Thumbnails, depth maps and gain maps are not pages, nor is any later image of a JPEG.
        """
        image = self._image
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            frames = self._tiff_pages(image)
        elif isinstance(image, pillow_heif.HeifImageFile):
            frames = sorted(range(image.n_frames), key=lambda frame: frame != image.tell())
        else:
            frames = [image.tell()]
        return {frame: self.go_to(frame) for frame in frames}

    def _tiff_pages(self, image: TiffImagePlugin.TiffImageFile) -> list[int]:
        pages: list[int] = []
        for frame in count():
            try:
                with warnings.catch_warnings(action="ignore"):
                    image.seek(frame)
            except EOFError:
                break
            except _DECODING_ERRORS:
                if not _is_an_extra(image):
                    predicate = f"is cut off or damaged after {counted(len(pages), 'page')}."
                    self.warn(WarningCode.TRUNCATED_MEDIA, predicate)
                    break
            if not _is_an_extra(image):
                pages.append(frame)
            if frame == MAX_PAGES:
                predicate = f"has more than {MAX_PAGES} pages. Split it."
                raise self.fault(Code.MEDIA_TOO_LONG, predicate)
        if not pages:
            predicate = "was read from its preview, as a camera's raw file is. Export it as JPEG."
            self.warn(WarningCode.UNREAD_MEDIA, predicate)
        return pages or [0]

    def go_to(self, frame: int) -> Shape:
        """Moves to a frame, and returns its shape as it is shown."""
        image = self._image
        with self._decoding():
            image.seek(frame)
        self._check_size()
        width, height = image.size
        self._turn = Turn()
        with suppress(*_DECODING_ERRORS), warnings.catch_warnings(action="ignore"):
            # Call the base class's `getexif`: PNG's decodes the whole picture to find later tags.
            orientation = Image.Image.getexif(image)[ExifTags.Base.Orientation]
            self._turn = _TURNS_BY_EXIF_ORIENTATION[orientation]
        swap = self._turn.swap
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            self._turn = Turn()  # Pillow turns a TIFF upright itself
            stretch = _pixel_height(image)
            return (width * stretch, height) if swap else (width, height * stretch)
        return (height, width) if swap else (width, height)

    def frame_milliseconds(self) -> float:
        """Decodes the current frame of an animation, and returns the duration that it declares."""
        with self._decoding():
            self._image.load()
        return float(self._image.info.get("duration") or 0)

    def picture(self, shape: Shape, max_pixels: int, multiple: int) -> Picture:
        """Decodes the current frame, whose shape `go_to` gave, upright and scaled."""
        canvas = Canvas(shape, max_pixels, multiple)
        width, height = canvas.size_for(shape)
        size = (height, width) if self._turn.swap else (width, height)
        with self._decoding():
            self._load(size)
            pixels = scaled_pixels(self._image, size, self._colour_tags())
        return canvas.holding(self._turn.applied_to(pixels))

    def _load(self, size: tuple[int, int]) -> None:
        try:
            self._image.draft(None, size)  # lets a JPEG be decoded at as little as 1/8 scale
            self._image.load()
        except OSError as error:
            if self._image.format not in _READABLE_WHEN_CUT_OFF or "truncated" not in str(error):
                raise
            ImageFile.LOAD_TRUNCATED_IMAGES = True
            try:
                self._image = Image.open(self._bytes, formats=self._formats)
                self._load(size)
            finally:
                ImageFile.LOAD_TRUNCATED_IMAGES = False
            self.warn(WarningCode.TRUNCATED_MEDIA, "is cut off, so part of it may be blank.")

    def _colour_tags(self) -> ColourTags:
        if tags := self._image.info.get("nclx_profile"):
            return ColourTags(tags["color_primaries"], tags["transfer_characteristics"])
        pattern = _COLOUR_TAGS.get(self._image.format or "")
        found = re.search(pattern, self._head) if pattern else None
        return ColourTags(*map(ord, found.groups())) if found else ColourTags()


def _is_an_extra(image: TiffImagePlugin.TiffImageFile) -> bool:
    return bool(image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & (_SMALLER_COPY | _MASK))


def _pixel_height(image: TiffImagePlugin.TiffImageFile) -> float:
    """Returns a pixel's height divided by its width, which is about 2 in an ordinary fax."""
    across, down = (
        float(image.tag_v2.get(tag, 0))
        for tag in (TiffImagePlugin.X_RESOLUTION, TiffImagePlugin.Y_RESOLUTION)
    )
    return across / down if down > 0 and 1 / 5 < across / down < 5 else 1
