"""Samples a video at a fixed rate, as upright RGB pictures."""

import math
import struct
from collections import deque
from collections.abc import Callable, Iterator

import av
import numpy as np
from numpy.typing import NDArray

from omnispool.errors import Code
from omnispool_worker.media.container import IMAGE_PIXEL_FACTOR, Media
from omnispool_worker.media.packets import StreamDecoder
from omnispool_worker.media.seeking import can_seek, seek_to_range
from omnispool_worker.media.timeline import Timeline
from omnispool_worker.media.video.canvas import Canvas, Picture, Shape, Turn
from omnispool_worker.media.video.tone_mapping import ColourTags, to_standard_colours

# FFmpeg's own decoders of these codecs ignore the alpha channel that WebM stores beside a frame.
_DECODERS_WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


def _orientation(frame: av.VideoFrame) -> Turn:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Turn()
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return Turn(True, c < 0, b < 0) if abs(b) > abs(a) else Turn(False, a < 0, d < 0)


def samples_before(seconds: float, per_second: float) -> int:
    return math.ceil(seconds * per_second - 1e-3)


def samples_in_all(seconds: float, per_second: float) -> int:
    """Returns how many pictures a video gives: at least one, and none from its last instant."""
    return max(1, math.ceil(seconds * per_second - 0.1))


def _codec_for(stream: av.VideoStream) -> av.VideoCodecContext:
    has_alpha = any(
        key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items()
    )
    own = stream.codec_context
    if not has_alpha or own.name not in _DECODERS_WITH_ALPHA:
        return own
    codec = av.CodecContext.create(_DECODERS_WITH_ALPHA[own.name], "r")
    assert isinstance(codec, av.VideoCodecContext)
    return codec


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
        self.shape: Shape | None = None  # the first frame's upright size, before scaling
        self.on_frame: Callable[[av.VideoFrame, float], None] = lambda _frame, _seconds: None
        self.decodes_every_frame = False  # `on_frame` may set this to stop frames being skipped
        self._media, self._stream = media, stream
        self._max_pixels, self._multiple = max_pixels, multiple
        self._reformatter = av.video.reformatter.VideoReformatter()
        factor = IMAGE_PIXEL_FACTOR if media.kind == "image" else 1
        self._pixel_limit = media.limits.max_frame_pixels * factor
        self._check_size(stream.width, stream.height)
        self._codec = _codec_for(stream)
        self._codec.options = {"max_pixels": str(self._pixel_limit * 2)}
        self._codec.thread_type = "AUTO"

    def _check_size(self, width: int, height: int) -> None:
        if width * height > self._pixel_limit or self._media.oversized:
            raise self._media.too_many_pixels(self._pixel_limit)

    def frames(self, per_second: float) -> Iterator[tuple[av.VideoFrame, float]]:
        """Yields (frame, start time), from before `media.wanted` to the first frame after it.

        Some frames may be skipped, but not those on screen at the sampling times, which fall
        `per_second` times a second from the range's start.
        """
        wanted = self._media.wanted
        self._media.check_declared_length()
        decoder = StreamDecoder(self._media, self._stream, self._codec)
        timeline = Timeline(self._media, self._stream)
        usual_duration = 1 / float(self._stream.guessed_rate or 25)
        started, is_first = 0.0, True
        for frame in self._decoded(decoder, timeline, per_second):
            self._check_size(frame.width, frame.height)
            if self._has_sought and is_first and frame.pts is not None:
                started = timeline.seconds(frame.pts)
            started = timeline.place(frame.pts, self.seconds if frame.pts is None else started)
            is_first = False
            self._media.check_length(started)
            self.shape = self.shape or self._shape_of(frame)
            self.on_frame(frame, started)
            yield frame, started
            duration = float((frame.duration or 0) * (self._stream.time_base or 0))
            ended = started + (min(duration, 3600) or usual_duration)
            self.seconds = min(wanted.limit, max(self.seconds, ended))
            if started < wanted.start:
                decoder.forget_damage()
            if started >= wanted.limit:
                decoder.report_damage()
                return
        self._report_end(decoder)

    def pictures(self, per_second: float) -> Iterator[Picture | None]:
        """Yields what is on screen at the start of `media.wanted`, and `per_second` times a second.

        While decoding up to that start, it yields None to show that it has not hung.
        """
        wanted, taken = self._media.wanted, 0
        shown: av.VideoFrame | None = None
        for frame, started in self.frames(per_second):
            # The previous frame stays on screen until this one starts, however long that takes.
            due = samples_before(min(started, wanted.limit) - wanted.start, per_second)
            yield from self._repeated(shown or frame, due - taken)
            taken, shown = max(taken, due), frame
            if started < wanted.start:
                yield None
        if shown and self.seconds > wanted.start:
            count = samples_in_all(self.seconds - wanted.start, per_second)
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

    def _decoded(
        self, decoder: StreamDecoder, timeline: Timeline, per_second: float
    ) -> Iterator[av.VideoFrame]:
        """Yields frames, except non-reference frames that are not on screen at a sampling time."""
        codec, first_sample = self._codec, self._media.wanted.start
        recent: deque[int] = deque(maxlen=16)
        for packet in decoder.packets():
            unseen = False
            if packet.pts is not None:
                # Packets are not in display order, so the next frame's time is often known already.
                # This frame is not needed if no sampling time falls between it and that next one.
                if later := [pts for pts in recent if pts > packet.pts]:
                    start, end = (
                        samples_before(timeline.seconds(pts) - first_sample, per_second)
                        for pts in (packet.pts, min(later))
                    )
                    unseen = start == end
                recent.append(packet.pts)
            codec.skip_frame = "NONREF" if unseen and not self.decodes_every_frame else "DEFAULT"
            yield from decoder.decode(packet)

    def _repeated(self, frame: av.VideoFrame, times: int) -> list[Picture]:
        return [self.upright(frame, self._max_pixels, self._multiple)] * times if times > 0 else []

    def _shape_of(self, frame: av.VideoFrame) -> Shape:
        width = frame.width * float(self._stream.sample_aspect_ratio or 1)
        return (frame.height, width) if _orientation(frame).swap else (width, frame.height)

    def upright(self, frame: av.VideoFrame, max_pixels: int, multiple: int = 1) -> Picture:
        turn, shape = _orientation(frame), self._shape_of(frame)
        canvas = Canvas(self.shape or shape, max_pixels, multiple)
        size = canvas.size_for(shape)
        pixels = self._scaled(frame, *(reversed(size) if turn.swap else size))
        return canvas.holding(turn.applied_to(pixels))

    def _scaled(self, frame: av.VideoFrame, width: int, height: int) -> NDArray[np.uint8]:
        """Returns RGB or RGBA pixels in the colours of an ordinary screen."""
        has_alpha = frame.format.has_palette or any(c.is_alpha for c in frame.format.components)
        tags = ColourTags(frame.color_primaries, frame.color_trc)
        shallow, deep = ("rgba", "rgba64le") if has_alpha else ("rgb24", "rgb48le")
        pixels = self._reformatter.reformat(
            frame, width, height, shallow if tags.is_standard else deep, interpolation="AREA"
        ).to_ndarray()
        if tags.is_standard:
            return pixels.astype(np.uint8, copy=False)
        return to_standard_colours(pixels, tags)
