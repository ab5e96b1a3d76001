"""Finds the byte offsets at which to start decoding a file that has no index, such as an MP3."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import islice

import av

from omnispool_worker.media.audio.track import AudioTrack
from omnispool_worker.media.container import Media, MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.packets import StreamDecoder
from omnispool_worker.media.seeking import RUN_UP_SECONDS, can_enter_anywhere
from omnispool_worker.media.time_range import EntryPoint
from omnispool_worker.media.timeline import Timeline

_POINTS_FOR_EACH_KEPT = 10


class PacketScanner:
    """Reads through a track's packets once, without decoding, to map times to byte offsets."""

    def __init__(self, media: Media, track: int) -> None:
        self._media, self._track = media, track
        self._entries = _walk(media, track)
        self._latest: EntryPoint | None = None

    def length(self) -> float:
        """Returns the length in seconds, estimated from the packets so far if none is declared."""
        media, latest = self._media, self._latest
        if latest and not media.declared_seconds():
            return latest.seconds * media.size / latest.offset
        return media.declared_seconds() or (media.container.duration or 0) / av.time_base

    def entry_before(self, seconds: float) -> Generator[None, None, EntryPoint | None]:
        """Returns an entry point shortly before `seconds`, which must grow from call to call.

        While it scans, it yields None to show that it has not hung.
        """
        if seconds <= 2 * RUN_UP_SECONDS:
            return None
        for entry in self._entries:
            self._latest = entry
            if entry.seconds >= seconds - 2 * RUN_UP_SECONDS:
                return entry if entry.seconds < seconds else None
            yield None
        return None


def _walk(whole: Media, track: int) -> Iterator[EntryPoint]:
    skew = AudioTrack(whole.reopened(), track).skew()
    media = whole.reopened()
    stream = media.container.streams.audio[track]
    timeline, due = Timeline(media, stream), 0.0
    for packet in StreamDecoder(media, stream).packets():
        if packet.pts is not None and packet.pos:
            seconds = timeline.seconds(packet.pts) - skew
            if seconds >= due:
                due = seconds + RUN_UP_SECONDS / 2
                yield EntryPoint(packet.pos, seconds)


@dataclass(frozen=True)
class FoundEntryPoints:
    points: list[EntryPoint]


@dataclass(frozen=True)
class FindEntryPoints:
    """A decoder request for a file's entry points, a few seconds apart. It may have none."""

    name: MediaName
    limits: MediaLimits
    until_seconds: float

    def run(self, file: BlockFile) -> Iterator[FoundEntryPoints | None]:
        media, points = Media(file, self.name, self.limits), list[EntryPoint]()
        if can_enter_anywhere(media) and media.container.streams.audio:
            for point in islice(_walk(media, 0), 0, None, _POINTS_FOR_EACH_KEPT):
                if point.seconds > self.until_seconds:
                    break
                points.append(point)
                yield None
        yield FoundEntryPoints(points)
