"""Seeks by time, in the formats where a seek gives the same audio as decoding from the start."""

from collections.abc import Callable
from itertools import islice

import av

from omnispool_worker.media.container import Media
from omnispool_worker.media.joined_files import has_second_flac_header, places_to_sample

# Seeking by time is exact in these formats. MPEG-TS, MPEG-PS and FLV are left out, because a
# broadcast's clock may restart at any point.
_WITH_AN_INDEX = ("mov", "matroska", "ogg", "caf", "asf", "avi", "wv", "ape")
_OF_BARE_SAMPLES = ("wav", "w64", "aiff", "au", "nistsphere")
# These formats have no timestamps, or only a rough table, but decoding can start at any packet.
_OF_BARE_PACKETS = ("mp3", "aac", "ac3", "eac3", "amr")
# Decoding starts this many seconds early, since a codec needs earlier packets to decode a packet.
RUN_UP_SECONDS = 1


def can_seek(media: Media) -> bool:
    """Returns whether seeking by time is exact in this file."""
    name = media.container.format.name.partition(",")[0]
    declared = media.declared_seconds()
    if declared is None or media.size != media.whole.size:
        return False
    if name in _OF_BARE_SAMPLES:
        codecs = [stream.codec_context for stream in media.container.streams.audio]
        return all(codec is not None and codec.name.startswith("pcm_") for codec in codecs)
    if name == "flac":
        # FFmpeg seeks in FLAC by bisection, which goes wrong in concatenated files. Searching for a
        # second file's header reads the whole file, so if only a time range is wanted, first try a
        # cheaper check of a few timestamps.
        if not media.wanted.is_whole and _seems_one_flac_stream(media.reopened()):
            return True
        return not has_second_flac_header(media.file)
    return name in _WITH_AN_INDEX


def can_enter_anywhere(media: Media) -> bool:
    """Returns whether decoding can start at any packet whose offset and time are known."""
    return media.container.format.name in _OF_BARE_PACKETS


def seek(media: Media, seconds: float) -> bool:
    """Seeks to a little before `seconds`, or before the file's end. Returns whether it did."""
    target = min(seconds, media.declared_seconds() or 0) - RUN_UP_SECONDS
    if target <= 0:
        return False
    try:
        media.container.seek(round((target + media.origin) * av.time_base))
    except av.FFmpegError:
        return False
    return True


def seek_to_range(media: Media, next_time: Callable[[], float | None]) -> bool:
    """Seeks to just before `media.wanted` and returns True, or rewinds and returns False.

    `next_time` must read on from the container's position and return the first time that it finds.
    It is used to check where the seek landed, after which the seek is repeated.
    """
    start = media.wanted.start
    landed = next_time() if seek(media, start) else None
    if landed is not None and landed <= start and seek(media, start):
        return True
    media.rewind()
    return False


def _seems_one_flac_stream(media: Media) -> bool:
    """Returns whether sampled timestamps rise, and end exactly where the header says."""
    stream = media.container.streams.audio[0]
    places = places_to_sample(media.size)
    times: list[int] = []
    try:
        for place in places:
            media.container.seek(place, unsupported_byte_offset=True)
            # Skip the first packet, which is the remainder of the frame that the offset falls in.
            packets = islice(media.container.demux(stream), 1, None if place == places[-1] else 2)
            times += [p.pts + (p.duration or 0) for p in packets if p.pts is not None]
    except av.FFmpegError:
        return False
    return bool(times) and times == sorted(times) and times[-1] == stream.duration
