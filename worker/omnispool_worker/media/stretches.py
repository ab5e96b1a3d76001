"""Chooses where to cut a long recording into stretches, which workers process in parallel."""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np

from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, FRAME_SECONDS, Samples, widened
from omnispool_worker.media.audio.reader import AudioReader
from omnispool_worker.media.audio.voice_detection import VoiceDetector
from omnispool_worker.media.audio.windows import VOICE_THRESHOLD, distances_to_voice
from omnispool_worker.media.container import Media
from omnispool_worker.media.packet_scanner import PacketScanner
from omnispool_worker.media.seeking import can_enter_anywhere, can_seek
from omnispool_worker.media.time_range import TimeRange
from omnispool_worker.media.video.reader import VideoReader

_LONGEST_STRETCH = 10  # as a multiple of `Splitting.shortest_seconds`
_REACH_SECONDS = 15  # how far to look for a pause on each side of a planned cut
_DEEP_PAUSE_FRAMES = 32
# The first frames of audio are never taken for a pause, since voice detection needs this many to
# become reliable.
_WARM_UP_FRAMES = 32
_LOUD_CHANNELS = 8


@dataclass(frozen=True)
class Stretch:
    """The part of a split recording that one step reads."""

    wanted: TimeRange
    track: int | None
    # The job's progress, from 0 to 1, at the end of this stretch. It is 1 for the last stretch.
    done_at_end: float

    @property
    def is_last(self) -> bool:
        return self.done_at_end == 1


@dataclass(frozen=True)
class Splitting:
    shortest_seconds: float
    workers: int
    least_seconds: float  # a recording shorter than this is not split
    # The last stretch that an earlier attempt planned, if any. Planning resumes from its end.
    after: Stretch | None = None


def plan_stretches(
    media: Media, track: int | None, splitting: Splitting, uses_pictures: bool = False
) -> Generator[Stretch | None, None, bool]:
    """Yields the stretches of `media.wanted`, and returns whether the recording was split.

    A recording is split only if it is long, and each stretch can be reached without decoding what
    precedes it. None is yielded in between to show that planning has not hung.
    """
    wanted, after = media.wanted, splitting.after
    scanner = None
    if track is not None and can_enter_anywhere(media):
        scanner = PacketScanner(media, track)
    length = min(wanted.limit, scanner.length() if scanner else media.declared_seconds() or 0)
    is_long = length - wanted.start >= splitting.least_seconds
    if not (after or (is_long and (scanner or can_seek(media)))):
        return False
    media.check_declared_length()
    start = after.wanted.limit if after else wanted.start
    entry = (yield from scanner.entry_before(start)) if scanner and start else None
    reach, has_sound = min(_REACH_SECONDS, splitting.shortest_seconds / 4), True
    while place := _next_place(start, length, splitting, is_first=start == wanted.start):
        around = TimeRange(place - reach, place + reach)
        if scanner:
            around = replace(around, entry=(yield from scanner.entry_before(around.start)))
            length = min(wanted.limit, scanner.length())
        cut = None
        if has_sound and track is not None and (around.entry or not scanner):
            cut = _cut_in_sound(media.reopened(around), track)
        has_sound = cut is not None
        if cut is None and uses_pictures and _has_picture_at(media, place):
            cut = round(place, 3)
        if cut is None:  # the file is shorter than its header declares
            break
        done = min(0.999, wanted.share_before(cut, length))
        yield Stretch(TimeRange(start, cut, entry), track, done)
        start, entry = cut, around.entry
    if start > wanted.start:
        # The last stretch runs to the real end, which may be later than the header declares.
        yield Stretch(TimeRange(start, wanted.end, entry), track, 1)
    return start > wanted.start


def _next_place(start: float, length: float, splitting: Splitting, is_first: bool) -> float | None:
    """Returns roughly where the stretch from `start` should end, or None if it is the last.

    The first stretch is short, so that a worker can begin soon. The others start long and shrink,
    so that the workers finish at about the same time.
    """
    shortest, left = splitting.shortest_seconds, length - start
    fair_share = 0 if is_first else left / (2 * splitting.workers)
    seconds = min(_LONGEST_STRETCH * shortest, max(shortest, fair_share))
    place = math.ceil((start + seconds) / FRAME_SECONDS) * FRAME_SECONDS
    return place if left - seconds >= shortest / 2 else None


def _cut_in_sound(media: Media, track: int) -> float | None:
    """Returns the best time to cut within `media.wanted`, or None if the audio ends too soon."""
    sound = _loudest_channels(list(AudioReader(media, track).blocks()))
    if len(sound) <= 4 * _WARM_UP_FRAMES * FRAME_SAMPLES:
        return None
    frame = math.ceil(media.wanted.start / FRAME_SECONDS) + deepest_pause(sound)
    return round(frame * FRAME_SECONDS, 3)


def _has_picture_at(media: Media, seconds: float) -> bool:
    pictures = VideoReader(media.reopened(TimeRange(seconds, seconds + 1)), 1024).pictures(1)
    return any(picture is not None for picture in pictures)


def _loudest_channels(blocks: list[Samples]) -> Samples:
    width = max((block.shape[1] for block in blocks), default=1)
    blocks = [widened(block, width) for block in blocks]
    sound: Samples = np.concatenate([np.empty((0, width), np.float32), *blocks])
    return sound[:, np.argsort(np.einsum("tc,tc->c", sound, sound))[-_LOUD_CHANNELS:]]


def deepest_pause(sound: Samples) -> int:
    """Returns the frame of (time, channel) samples that is furthest from speech on any channel."""
    count = len(sound) // FRAME_SAMPLES
    channels = sound[: count * FRAME_SAMPLES].T.reshape(sound.shape[1], count, FRAME_SAMPLES)
    chances = np.max([VoiceDetector().probabilities(frames) for frames in channels], axis=0)
    voiced = chances >= VOICE_THRESHOLD
    voiced[:_WARM_UP_FRAMES] = voiced[-1] = True
    depth = np.minimum(np.minimum(*distances_to_voice(voiced)) / _DEEP_PAUSE_FRAMES, 1)
    energy = np.convolve(np.einsum("cfs,cfs->f", channels, channels), np.ones(5), "same") ** 0.5
    loudness = np.minimum(energy / (np.median(energy) + 1e-9), 1)
    from_middle = np.abs(np.linspace(-1, 1, count))
    score = np.sqrt(depth) - 0.5 * loudness - chances - 0.01 * from_middle
    return _WARM_UP_FRAMES + int(score[_WARM_UP_FRAMES:-_WARM_UP_FRAMES].argmax())
