"""Decoder requests that inspect a file, and cut it into scenes for a model to be asked about."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from omnispool.schemas.results import InputSummary, WarningCode
from omnispool_worker.media.audio.downmix import Downmixer
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, SILENT_PEAK, Samples, loudness_at
from omnispool_worker.media.audio.reader import AudioReader
from omnispool_worker.media.audio.track import AudioTrack
from omnispool_worker.media.container import Media, MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.decoder.messages import DecodingReport
from omnispool_worker.media.packets import StreamDecoder
from omnispool_worker.media.seeking import can_seek
from omnispool_worker.media.shots.decoding import ShotOptions, ShotReader
from omnispool_worker.media.signatures import image_formats
from omnispool_worker.media.stretches import Splitting, plan_stretches
from omnispool_worker.media.time_range import WHOLE_FILE, TimeRange
from omnispool_worker.media.video.canvas import Picture, Shape
from omnispool_worker.media.video.reader import VideoReader, seek_pictures

Kind = Literal["audio", "video", "image"]

_MIN_TAIL_SECONDS = 3
_AUDIO_CUT_GRID_SECONDS = 0.1


@dataclass(frozen=True)
class MediaInfo:
    """What a file holds. Its length is measured from its packets, since headers can be wrong."""

    kind: Kind
    seconds: float
    track: int | None
    shape: Shape | None
    longer: bool = False  # the file goes on past `horizon_seconds`, so `seconds` is an estimate
    later_pages: tuple[Shape, ...] = ()


class _PictureSource(Protocol):
    """A video or an animation, which has been read up to `seconds`."""

    seconds: float

    def pictures(self, per_second: float) -> Iterator[Picture | None]: ...


@dataclass(frozen=True)
class InspectMedia:
    """A decoder request for a file's `MediaInfo`. It reads no further than `horizon_seconds`."""

    name: MediaName
    limits: MediaLimits
    track: int | None
    wants_picture: bool
    horizon_seconds: float
    wanted: TimeRange = WHOLE_FILE

    def run(self, file: BlockFile) -> Iterator[MediaInfo | None]:
        """Yields None while it works, and then a `MediaInfo` for the wanted range."""
        if image_formats(file, self.name.extension):
            yield from self._inspect_image(file)
            return
        media, wanted = Media(file, self.name, self.limits, self.wanted), self.wanted
        media.check_declared_length()
        track = next(iter(media.audio_tracks(self.track)), None)
        seconds, shape = 0.0, None
        if self.wants_picture and media.video:
            reader = VideoReader(media.reopened(TimeRange(end=wanted.end)), max_pixels=1024)
            reader.first_picture()
            shape = reader.shape
        streams = []
        if track is not None:
            sound = AudioTrack(media, track)
            if wanted.start and can_seek(media):
                sound.seek()
            streams.append(sound.packets())
        if shape and media.kind == "video":
            fresh = media.reopened()
            seek_pictures(fresh)
            streams += [StreamDecoder(fresh, fresh.video).packets()] if fresh.video else []
        horizon = wanted.start + self.horizon_seconds
        for packets in streams:
            total = 0.0
            for packet in packets:
                tick = float(packet.time_base or 0)
                # Measure the length in two ways and take the larger. Summed durations miss any
                # gaps, and timestamps fall short if the clock was reset.
                total += (packet.duration or 0) * tick
                end = ((packet.pts or 0) + (packet.duration or 0)) * tick - media.origin
                seconds = max(seconds, total, end)
                if seconds > min(horizon, wanted.limit):
                    break
                yield None
        longer = min(seconds, wanted.limit) > horizon
        if longer:
            seconds = max(horizon, media.declared_seconds() or 0)
        length = max(0, min(seconds, wanted.limit) - wanted.start)
        yield MediaInfo(media.kind, length, track, shape, longer)

    def _inspect_image(self, file: BlockFile) -> Iterator[MediaInfo | None]:
        from omnispool_worker.media.video.animations import AnimationReader
        from omnispool_worker.media.video.images import ImageReader

        image = ImageReader(file, self.name, self.limits, self.wanted)
        if not image.is_animated:
            first, *later = image.pages().values()
            yield MediaInfo("image", 0, None, first, later_pages=tuple(later))
            return
        animation, start = AnimationReader(image, max_pixels=0), self.wanted.start
        for end in animation.frame_ends():
            if end - start > self.horizon_seconds:
                seconds = max(end, min(animation.estimated_length, self.wanted.limit))
                yield MediaInfo("video", seconds - start, None, animation.shape, longer=True)
                return
            yield None
        yield MediaInfo("video", max(0, animation.seconds - start), None, animation.shape)


@dataclass(frozen=True)
class Scene:
    """A file's pictures and audio over one time span, or the pages of an image."""

    kind: Kind
    start: float
    end: float
    pictures: list[Picture] = field(default_factory=list)
    audio: Samples | None = None
    per_second: float = 0  # the rate at which the pictures were sampled
    progress: float = 1
    last: bool = True

    @property
    def size_bytes(self) -> int:
        sound_bytes = 0 if self.audio is None else self.audio.nbytes
        return sound_bytes + sum(picture.nbytes for picture in self.pictures)


@dataclass(frozen=True)
class DecodeScenes:
    """A decoder request to turn a file into scenes of at most `max_seconds`."""

    name: MediaName
    limits: MediaLimits
    track: int | None  # None to leave out the audio
    max_pixels: int  # 0 to leave out the pictures
    multiple: int  # the pictures' width and height are multiples of this
    per_second: float
    max_seconds: float
    note_other_tracks: bool = True
    wanted: TimeRange = WHOLE_FILE
    splitting: Splitting | None = None
    max_pages: int | None = None
    shots: ShotOptions | None = None  # if set, a video's shots are found in the same pass

    def run(self, file: BlockFile) -> Iterator[object]:
        """Yields the scenes and then a report, or only stretches if the file is to be split.

        None is yielded in between to show that decoding has not hung.
        """
        if image_formats(file, self.name.extension):
            yield from self._decode_image(file)
            return
        for_audio = Media(file, self.name, self.limits, self.wanted)
        if self.max_pixels and for_audio.kind == "image":
            image = for_audio.reopened(WHOLE_FILE)
            picture = VideoReader(image, self.max_pixels, self.multiple).first_picture()
            yield Scene("image", 0, 0, [picture])
            yield DecodingReport(InputSummary(kind="image", duration=0), image.notices)
            return
        if self.splitting:
            planning = plan_stretches(for_audio, self.track, self.splitting, bool(self.max_pixels))
            if (yield from planning):
                return
        # Open the file twice, so that neither reader has to buffer the other's packets.
        for_video = for_audio.reopened()
        audio = None if self.track is None else AudioReader(for_audio, self.track)
        video = VideoReader(for_video, self.max_pixels, self.multiple) if self.max_pixels else None
        downmixer = Downmixer()
        fraction_done = (for_video if video else for_audio).fraction_done
        scenes = self._scenes(fraction_done, audio, video, downmixer)
        shots = ShotReader(for_video, video, self.shots) if video and self.shots else None
        yield from shots.along(scenes) if shots else scenes
        downmixer.report(for_audio)
        if audio and self.track is not None and self.note_other_tracks:
            for_audio.note_other_tracks(self.track, audio.track.stream_ids)
        start, seen_until = self.wanted.start, video.seconds if video else 0
        summary = InputSummary(
            kind=for_video.kind,
            start=start or None,
            duration=round(max(audio.duration if audio else 0, seen_until - start, 0), 3),
            track=self.track,
        )
        notices = [*for_audio.notices, *(for_video.notices if video else [])]
        yield DecodingReport(summary, notices, max(audio.seconds if audio else 0, seen_until))

    def _decode_image(self, file: BlockFile) -> Iterator[Scene | DecodingReport | None]:
        from omnispool_worker.media.video.animations import AnimationReader
        from omnispool_worker.media.video.images import ImageReader

        image = ImageReader(file, self.name, self.limits, self.wanted)
        if image.is_animated:
            animation = AnimationReader(image, self.max_pixels, self.multiple)
            yield from self._scenes(animation.fraction_done, None, animation, Downmixer())
            start, end = self.wanted.start, animation.seconds
            duration = round(max(0, end - start), 3)
            summary = InputSummary(kind="video", start=start or None, duration=duration)
            yield DecodingReport(summary, image.notices, end)
            return
        frames, pictures = list(image.pages()), []
        for frame in frames[: self.max_pages]:
            pictures.append(image.picture(image.go_to(frame), self.max_pixels, self.multiple))
            yield None
        if len(pictures) < len(frames):
            image.warn(
                WarningCode.PICTURE_NOT_SEEN,
                f"has {len(frames)} pages, of which a request to the model holds {len(pictures)}. "
                f"Those from page {len(pictures) + 1} on were not seen. Send them as another file.",
            )
        yield Scene("image", 0, 0, pictures)
        yield DecodingReport(InputSummary(kind="image", duration=0), image.notices)

    def _scenes(
        self,
        fraction_done: Callable[[float, float], float],
        audio: AudioReader | None,
        video: _PictureSource | None,
        downmixer: Downmixer,
    ) -> Iterator[Scene | None]:
        blocks = audio.blocks() if audio else iter(())
        frames = video.pictures(self.per_second) if video else iter(())
        sound: list[Samples] = []
        pictures: list[Picture] = []
        start, tail = self.wanted.start, min(_MIN_TAIL_SECONDS, self.max_seconds / 3)
        while True:
            # Read `tail` seconds beyond a scene's maximum length, to see if the file is about to
            # end. The cut can then move earlier, so that the last scene is not very short.
            ahead = self.max_seconds + tail
            while audio and audio.seconds - start < ahead:
                block = next(blocks, None)
                if block is None:
                    break
                sound.append(downmixer.mix(block))
                yield None
            enough = math.ceil(ahead * self.per_second) + 1
            for picture in frames if len(pictures) < enough else ():
                if picture is not None:
                    pictures.append(picture)
                if len(pictures) == enough:
                    break
                yield None
            samples = np.concatenate([np.empty(0, np.float32), *sound])
            reached = max(audio.seconds if audio else 0, video.seconds if video else 0)
            length = max(len(samples) / SAMPLE_RATE, (len(pictures) - 0.9) / (self.per_second or 1))
            if length <= self.max_seconds:
                yield self._scene(start, reached, pictures, samples, 1, last=True)
                return
            cut = self._cut(samples, min(self.max_seconds, length - tail), bool(video))
            count, at = round(cut * self.per_second), round(cut * SAMPLE_RATE)
            progress = fraction_done(start + cut, reached)
            yield self._scene(
                start, start + cut, pictures[:count], samples[:at], progress, last=False
            )
            start, pictures, sound = start + cut, pictures[count:], [samples[at:]]

    def _cut(self, samples: Samples, latest: float, has_pictures: bool) -> float:
        """Returns the quietest time shortly before `latest` at which audio and pictures align."""
        # With pictures, cut at least a second apart, because some models take frames in pairs.
        grid = max(1, 1 / self.per_second) if has_pictures else _AUDIO_CUT_GRID_SECONDS
        last = max(1, math.floor(latest / grid + 1e-6))
        moments = [index * grid for index in range(last, math.ceil(last * 0.8) - 1, -1)]
        return min(moments, key=lambda moment: loudness_at(samples, round(moment * SAMPLE_RATE)))

    def _scene(
        self,
        start: float,
        end: float,
        pictures: list[Picture],
        samples: Samples,
        progress: float,
        last: bool,
    ) -> Scene:
        # A silent soundtrack would only cost tokens and make the model invent words.
        audible = len(samples) > 0 and (not pictures or np.abs(samples).max() > SILENT_PEAK)
        kind: Kind = "video" if pictures else "audio"
        audio = samples if audible else None
        return Scene(
            kind, round(start, 3), round(end, 3), pictures, audio, self.per_second, progress, last
        )
