"""Feeds a file's frames to a `ShotFinder`, in a pass of its own or while scenes are decoded."""

from collections.abc import Iterator
from dataclasses import dataclass

import av

from omnispool.schemas.results import InputSummary
from omnispool_worker.media.container import Media, MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.media.shots.finder import KEYFRAME_PIXELS, FoundShot, ShotFinder, Still
from omnispool_worker.media.shots.ticks import TICKS_A_SECOND
from omnispool_worker.media.signatures import image_formats
from omnispool_worker.media.stretches import Splitting, plan_stretches
from omnispool_worker.media.time_range import WHOLE_FILE, TimeRange
from omnispool_worker.media.video.canvas import Picture
from omnispool_worker.media.video.reader import VideoReader

# Each stretch (part) of a split video is decoded this far before its start and after its end, so
# that neighbouring stretches find the same cuts near their boundary.
_SECONDS_BEFORE, _SECONDS_AFTER = 4, 3
# The sampling rate. Non-reference frames between samples are usually not decoded.
_LEAST_FRAMES_A_SECOND = 2

Found = FoundShot | Still


@dataclass(frozen=True)
class ShotOptions:
    of_job: TimeRange = WHOLE_FILE  # the whole job's range, of which a stretch reads a part
    still_seconds: float | None = None  # if set, also yield a small `Still` at this interval


class ShotReader:
    """Finds shots in the frames that `video` decodes, while other code drives the decoding."""

    def __init__(self, media: Media, video: VideoReader, options: ShotOptions) -> None:
        self._media, self._video, self._of_job = media, video, options.of_job
        self._finder = ShotFinder(media.wanted, video.upright, options.still_seconds)
        self._seen = TimeRange(max(self._of_job.start, media.wanted.start - _SECONDS_BEFORE))
        video.on_frame = self._see

    def along(self, reading: Iterator[object]) -> Iterator[object]:
        """Yields the messages of `reading`, which decodes the video, mixed with the shots found."""
        wanted = self._media.wanted
        if self._seen.start < wanted.start:
            yield from self._read_also(TimeRange(self._seen.start, wanted.start))
        for message in reading:
            yield from self._finder.take_found()
            yield message
        if self._video.seconds == wanted.limit < self._of_job.limit:
            end = min(self._of_job.limit, wanted.limit + _SECONDS_AFTER)
            yield from self._read_also(TimeRange(wanted.limit, end))
        if self._video.seconds > wanted.start:
            self._finder.finish(self._video.seconds)
        yield from self._finder.take_found()

    def _see(self, frame: av.VideoFrame, seconds: float) -> None:
        if seconds < self._of_job.limit:
            self._finder.see(frame, max(seconds, self._seen.start))
            self._video.decodes_every_frame = self._finder.needs_every_frame

    def _read_also(self, wanted: TimeRange) -> Iterator[Found | None]:
        video = VideoReader(self._media.reopened(wanted), KEYFRAME_PIXELS)
        video.on_frame = self._see
        for _ in video.frames(_LEAST_FRAMES_A_SECOND):
            yield from self._finder.take_found()
            yield None


@dataclass(frozen=True)
class DecodeShots:
    """A decoder request for the shots of a video, or for one shot per page of an image."""

    name: MediaName
    limits: MediaLimits
    options: ShotOptions
    wanted: TimeRange = WHOLE_FILE
    splitting: Splitting | None = None

    def run(self, file: BlockFile) -> Iterator[object]:
        """Yields shots, stills and then a report, or only stretches if the file is to be split.

        None is yielded in between to show that decoding has not hung.
        """
        if image_formats(file, self.name.extension):
            yield from self._of_an_image(file)
            return
        media = Media(file, self.name, self.limits, self.wanted)
        if media.kind == "audio":
            yield DecodingReport(InputSummary(kind="audio", duration=0), [])
            return
        if media.kind == "image":
            image = media.reopened(WHOLE_FILE)
            yield _as_a_shot(VideoReader(image, KEYFRAME_PIXELS).first_picture())
            yield DecodingReport(InputSummary(kind="image", duration=0), image.notices)
            return
        if self.splitting and (yield from plan_stretches(media, None, self.splitting, True)):
            return
        video = VideoReader(media, KEYFRAME_PIXELS)
        signs_of_life = (None for _ in video.frames(_LEAST_FRAMES_A_SECOND))
        yield from ShotReader(media, video, self.options).along(signs_of_life)
        yield DecodingReport(self._summary(video.seconds), media.notices, video.seconds)

    def _summary(self, end: float) -> InputSummary:
        start = self.wanted.start
        return InputSummary(
            kind="video", start=start or None, duration=round(max(0, end - start), 3)
        )

    def _of_an_image(self, file: BlockFile) -> Iterator[Found | DecodingReport | None]:
        from omnispool_worker.media.video.animations import AnimationReader
        from omnispool_worker.media.video.images import ImageReader

        image = ImageReader(file, self.name, self.limits, self.wanted)
        if not image.is_animated:
            for page in image.pages():
                yield _as_a_shot(image.picture(image.go_to(page), KEYFRAME_PIXELS, 1))
            yield DecodingReport(InputSummary(kind="image", duration=0), image.notices)
            return
        animation = AnimationReader(image, KEYFRAME_PIXELS)
        finder = ShotFinder(self.wanted, _as_it_is, self.options.still_seconds)
        seconds = self.wanted.start
        for picture in animation.pictures(TICKS_A_SECOND):
            if picture is not None:
                finder.see(av.VideoFrame.from_ndarray(picture, "rgb24"), seconds)
                seconds += 1 / TICKS_A_SECOND
            yield from finder.take_found()
            yield None
        finder.finish(animation.seconds)
        yield from finder.take_found()
        yield DecodingReport(self._summary(animation.seconds), image.notices, animation.seconds)


def _as_it_is(frame: av.VideoFrame, _max_pixels: int) -> Picture:
    return frame.to_ndarray().astype("uint8", copy=False)


def _as_a_shot(picture: Picture) -> FoundShot:
    return FoundShot(0, Still.of(picture, 0), merit=0)
