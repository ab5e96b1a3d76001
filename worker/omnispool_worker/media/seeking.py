"""Jumping to a time, in those containers where that lands on the sound that a full decode finds."""

from collections.abc import Callable
from itertools import islice

import av

from omnispool_worker.media.container import Media
from omnispool_worker.media.joined_files import has_second_flac_header, places_to_sample

# A broadcast's clock may start again at any point, so MPEG-TS, MPEG-PS and FLV are not among these.
_WITH_AN_INDEX = ("mov", "matroska", "ogg", "caf", "asf", "avi", "wv", "ape")
_OF_BARE_SAMPLES = ("wav", "w64", "aiff", "au", "nistsphere")
# These have no times, or only a rough table. But they can be decoded from any packet on.
_OF_BARE_PACKETS = ("mp3", "aac", "ac3", "eac3", "amr")
# A decoder needs the packets before the first that it gets right.
RUN_UP_SECONDS = 1


def can_seek(media: Media) -> bool:
    """Says whether seeking by time is exact."""
    name = media.container.format.name.partition(",")[0]
    declared = media.declared_seconds()
    if declared is None or media.size != media.whole.size:
        return False
    if name in _OF_BARE_SAMPLES:
        codecs = [stream.codec_context for stream in media.container.streams.audio]
        return all(codec is not None and codec.name.startswith("pcm_") for codec in codecs)
    if name == "flac":
        # FLAC is searched by halves, which goes astray where two files were joined end to end.
        # A range reads all of the file only if samples of it leave a doubt.
        if not media.wanted.is_whole and _seems_one_flac_stream(media.reopened()):
            return True
        return not has_second_flac_header(media.file)
    return name in _WITH_AN_INDEX


def can_enter_anywhere(media: Media) -> bool:
    """Says whether decoding can begin at any packet whose place and time have been noted."""
    return media.container.format.name in _OF_BARE_PACKETS


def seek(media: Media, seconds: float) -> bool:
    """Moves to a packet before this time, or before the file's end, and says whether it could."""
    target = min(seconds, media.declared_seconds() or 0) - RUN_UP_SECONDS
    if target <= 0:
        return False
    try:
        media.container.seek(round((target + media.origin) * av.time_base))
    except av.FFmpegError:
        return False
    return True


def seek_to_range(media: Media, next_time: Callable[[], float | None]) -> bool:
    """Moves to just before the media's range and says so, or else goes back to the file's start.

    `next_time` reads on from wherever the container is, and gives the first time that it finds.
    """
    start = media.wanted.start
    landed = next_time() if seek(media, start) else None
    if landed is not None and landed <= start and seek(media, start):
        return True
    media.rewind()
    return False


def _seems_one_flac_stream(media: Media) -> bool:
    """Its times rise through the file, and end on the very sample that its header declares."""
    stream = media.container.streams.audio[0]
    places = places_to_sample(media.size)
    times: list[int] = []
    try:
        for place in places:
            media.container.seek(place, unsupported_byte_offset=True)
            # The first is what is left of the frame that the offset lies in.
            packets = islice(media.container.demux(stream), 1, None if place == places[-1] else 2)
            times += [p.pts + (p.duration or 0) for p in packets if p.pts is not None]
    except av.FFmpegError:
        return False
    return bool(times) and times == sorted(times) and times[-1] == stream.duration
