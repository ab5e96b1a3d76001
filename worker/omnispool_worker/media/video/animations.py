"""Samples an animated GIF, PNG, WebP or AVIF at a fixed rate, as a video is sampled."""

from collections.abc import Iterator

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import WarningCode
from omnispool_worker.media.video.canvas import Picture
from omnispool_worker.media.video.images import ImageReader
from omnispool_worker.media.video.reader import samples_before, samples_in_all

# These bound the work: every frame must be decoded, and a few bytes can encode a full-size frame.
MAX_FRAMES, MAX_PIXELS_IN_ALL = 20_000, 20 * 10**9
# As in browsers, a frame that declares 10 ms or less is shown for 100 ms.
_UNSET_MILLISECONDS, _DEFAULT_MILLISECONDS = 10, 100


class AnimationReader:
    """Reads an animation's frames once, even if it is set to loop."""

    def __init__(self, image: ImageReader, max_pixels: int, multiple: int = 1) -> None:
        self._image, self._max_pixels, self._multiple = image, max_pixels, multiple
        self.shape = width, height = image.go_to(image.frames[0])
        self.seconds = 0.0
        self._frames_read = 0
        most = min(MAX_FRAMES, int(MAX_PIXELS_IN_ALL / (width * height)))
        if len(image.frames) > most:
            raise image.fault(
                Code.MEDIA_TOO_LONG,
                f"has {len(image.frames)} frames, and an animation of its size may have {most}. "
                "Convert it to MP4.",
            )

    def frame_ends(self) -> Iterator[float]:
        """Moves to each frame up to the end of the wanted range, and yields the time of its end."""
        image, milliseconds = self._image, 0.0
        for frame in image.frames:
            try:
                image.go_to(frame)
                declared = image.frame_milliseconds()
            except PermanentFault as fault:
                if fault.code != Code.UNREADABLE_MEDIA or not self._frames_read:
                    raise
                predicate = f"is cut off or damaged after {self.seconds:.1f} s."
                image.warn(WarningCode.TRUNCATED_MEDIA, predicate)
                return
            milliseconds += declared if declared > _UNSET_MILLISECONDS else _DEFAULT_MILLISECONDS
            self._frames_read += 1
            self.seconds = min(milliseconds / 1000, image.wanted.limit)
            image.check_length(self.seconds)
            yield self.seconds
            if self.seconds == image.wanted.limit:
                return

    def pictures(self, per_second: float) -> Iterator[Picture | None]:
        """Yields what `VideoReader.pictures` would, and None for each frame that is not sampled."""
        start, taken = self._image.wanted.start, 0
        for end in self.frame_ends():
            is_last = self._frames_read == len(self._image.frames) or end == self._image.wanted.end
            count = samples_in_all if is_last else samples_before
            due = count(end - start, per_second) if end > start else 0
            if due > taken:
                picture = self._image.picture(self.shape, self._max_pixels, self._multiple)
                yield from [picture] * (due - taken)
                taken = due
            else:
                yield None

    @property
    def estimated_length(self) -> float:
        """The whole animation's seconds, if the frames to come last as long as those so far."""
        return self.seconds * len(self._image.frames) / max(1, self._frames_read)

    def fraction_done(self, seconds_done: float, seconds_decoded: float) -> float:
        """Returns the share of the wanted range that lies before `seconds_done`."""
        length = max(seconds_decoded, self.estimated_length)
        return self._image.wanted.share_before(seconds_done, length)
