"""Samples a video at a fixed rate, as upright RGB pictures."""

import math
import struct
from collections import deque
from collections.abc import Iterator
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from omnispool.errors import Code
from omnispool_worker.media.container import IMAGE_PIXEL_FACTOR, Media
from omnispool_worker.media.packets import StreamDecoder
from omnispool_worker.media.seeking import can_seek, seek_to_range
from omnispool_worker.media.timeline import Timeline

Picture = NDArray[np.uint8]  # (height, width, RGB)

# Models fail on very narrow pictures, so those are padded to this aspect ratio.
MAX_ASPECT = 8


def _orientation(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Reads the display matrix as (swap the axes, mirror left to right, flip top to bottom)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def _samples_before(seconds: float, per_second: float) -> int:
    return math.ceil(seconds * per_second - 1e-3)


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


def seek_pictures(media: Media) -> bool:
    """Seeks to the last key frame before `media.wanted`, and returns whether that worked."""

    def next_time() -> float | None:
        for packet in StreamDecoder(media, media.video).packets() if media.video else ():
            if packet.pts is not None:
                seconds = Timeline(media, packet.stream).seconds(packet.pts)
                return seconds if packet.is_keyframe else None
        return None

    return media.wanted.start > 0 and can_seek(media) and seek_to_range(media, next_time)


class VideoReader:
    """Decodes a video into pictures of one size, even if the stream changes its resolution."""

    def __init__(self, media: Media, max_pixels: int, multiple: int = 1) -> None:
        self._has_sought = seek_pictures(media)
        stream = media.video
        if stream is None or stream.codec_context is None:
            raise media.fault(Code.UNREADABLE_MEDIA, "has video in a codec that cannot be decoded.")
        self.seconds = 0.0
        # The first frame's width and height, upright and before scaling.
        self.shape: tuple[float, float] | None = None
        self._media, self._stream = media, stream
        self._max_pixels, self._multiple = max_pixels, multiple
        self._reformatter = av.video.reformatter.VideoReformatter()
        factor = IMAGE_PIXEL_FACTOR if media.kind == "image" else 1
        self._pixel_limit = media.limits.max_frame_pixels * factor
        self._check_size(stream.width, stream.height)
        stream.codec_context.options = {"max_pixels": str(self._pixel_limit * 2)}
        stream.thread_type = "AUTO"

    def _check_size(self, width: int, height: int) -> None:
        if width * height > self._pixel_limit or self._media.oversized:
            raise self._media.fault(
                Code.FRAME_TOO_LARGE,
                f"has a picture of more than {self._pixel_limit} pixels "
                "(OMNISPOOL_MAX_FRAME_PIXELS). Scale it down, or raise the limit.",
            )

    def pictures(self, per_second: float) -> Iterator[Picture | None]:
        """Yields what is on screen at the start of `media.wanted`, and `per_second` times a second.

        While decoding up to that start, it yields None to show that it has not hung.
        """
        wanted = self._media.wanted
        self._media.check_declared_length()
        decoder = StreamDecoder(self._media, self._stream)
        timeline = Timeline(self._media, self._stream)
        usual_duration = 1 / float(self._stream.guessed_rate or 25)
        shown: av.VideoFrame | None = None
        taken, started = 0, 0.0
        for frame in self._frames(decoder, timeline, per_second):
            self._check_size(frame.width, frame.height)
            if self._has_sought and shown is None and frame.pts is not None:
                started = timeline.seconds(frame.pts)
            started = timeline.place(frame.pts, self.seconds if frame.pts is None else started)
            self._media.check_length(started)
            # The previous frame stays on screen until this one starts, however long that takes.
            due = _samples_before(min(started, wanted.limit) - wanted.start, per_second)
            yield from self._repeated(shown or frame, due - taken)
            taken, shown = max(taken, due), frame
            duration = float((frame.duration or 0) * (self._stream.time_base or 0))
            ended = started + (min(duration, 3600) or usual_duration)
            self.seconds = min(wanted.limit, max(self.seconds, ended))
            if started < wanted.start:
                decoder.forget_damage()
                yield None
            if started >= wanted.limit:
                decoder.report_damage()
                break
        else:
            self._report_end(decoder)
        if shown and self.seconds > wanted.start:
            count = max(1, math.ceil((self.seconds - wanted.start) * per_second - 0.1))
            yield from self._repeated(shown, count - taken)

    def first_picture(self) -> Picture:
        return next(picture for picture in self.pictures(1) if picture is not None)

    def _report_end(self, decoder: StreamDecoder) -> None:
        if self.seconds <= 0:
            raise self._media.fault(Code.UNREADABLE_MEDIA, "holds no video that can be decoded.")
        decoder.report(self.seconds)
        unread = self._media.whole.size - decoder.end + decoder.unread_bytes()
        if unread and self._media.kind == "video":
            self._media.warn_unread(unread, self.seconds, "gave no pictures.")

    def _frames(
        self, decoder: StreamDecoder, timeline: Timeline, per_second: float
    ) -> Iterator[av.VideoFrame]:
        """Yields frames, without decoding those that are neither sampled nor referred to."""
        codec, first_sample = self._stream.codec_context, self._media.wanted.start
        recent: deque[int] = deque(maxlen=16)
        for packet in decoder.packets():
            unseen = False
            if packet.pts is not None:
                # Frames are stored out of order, so the next one to be shown is often known
                # already. If no sample falls before it, this frame is never seen.
                if later := [pts for pts in recent if pts > packet.pts]:
                    start, end = (
                        _samples_before(timeline.seconds(pts) - first_sample, per_second)
                        for pts in (packet.pts, min(later))
                    )
                    unseen = start == end
                recent.append(packet.pts)
            codec.skip_frame = "NONREF" if unseen else "DEFAULT"
            yield from decoder.decode(packet)

    def _repeated(self, frame: av.VideoFrame, times: int) -> list[Picture]:
        return [self._upright(frame)] * times if times > 0 else []

    def _upright(self, frame: av.VideoFrame) -> Picture:
        swap, mirror, flip = _orientation(frame)
        width, height = (
            frame.width * float(self._stream.sample_aspect_ratio or 1),
            float(frame.height),
        )
        if swap:
            width, height = height, width
        self.shape = self.shape or (width, height)
        columns, rows = fit_size(*self.shape, self._max_pixels, self._multiple)
        # Distort the picture by up to 25% to fill the canvas, which models are used to. Beyond that
        # it gets black bars.
        scale = 1.25 * min(columns / width, rows / height)
        inner = [
            max(1, min(columns, round(width * scale))),
            max(1, min(rows, round(height * scale))),
        ]
        picture = self._rgb(frame, *(reversed(inner) if swap else inner))
        picture = picture.transpose(1, 0, 2) if swap else picture
        picture = picture[:: -1 if flip else 1, :: -1 if mirror else 1]
        canvas = np.zeros((rows, columns, 3), np.uint8)
        top, left = (rows - inner[1]) // 2, (columns - inner[0]) // 2
        canvas[top : top + inner[1], left : left + inner[0]] = picture
        return canvas

    def _rgb(self, frame: av.VideoFrame, width: int, height: int) -> Picture:
        see_through = frame.format.has_palette or any(c.is_alpha for c in frame.format.components)
        scaled = self._reformatter.reformat(
            frame, width, height, "rgba" if see_through else "rgb24", interpolation="AREA"
        )
        pixels: NDArray[Any] = scaled.to_ndarray()
        if see_through:  # put it on white, so that black text on a clear background stays visible
            alpha = pixels[..., 3:] / 255
            pixels = pixels[..., :3] * alpha + 255 * (1 - alpha)
        return pixels.astype(np.uint8, copy=False)
