"""One audio track from a file's start to its end, through joined files and changes of stream."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import av

from omnispool.errors import Code, PermanentFault
from omnispool_worker.media.audio.successors import packets_with_successors
from omnispool_worker.media.container import Media
from omnispool_worker.media.joined_files import find_media, holds_only_tags
from omnispool_worker.media.packets import StreamDecoder
from omnispool_worker.media.timeline import Timeline

_MIN_GAP_SECONDS = 0.1


@dataclass(frozen=True)
class _Part:
    """One of the files that were joined end to end. Most often there is only one."""

    offset: int
    media: Media
    stream: av.AudioStream
    decoder: StreamDecoder


class AudioTrack:
    """Reads a track, and goes on in whatever follows it."""

    def __init__(self, media: Media, index: int) -> None:
        self.seconds = 0.0  # how far it has been read
        self.stream_ids: set[int] = set()  # of the streams that took over from its own
        self._media, self._index = media, index

    def frames(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """Yields each frame, after the seconds of silence that come before it."""
        for part in self._parts():
            start = self.seconds
            timeline = Timeline(part.media, part.stream, start)
            for packet in self._packets(part):
                for frame in part.decoder.decode(packet):
                    if frame.samples and frame.sample_rate:
                        gap = timeline.place(frame.pts, self.seconds) - self.seconds
                        gap = gap if gap > _MIN_GAP_SECONDS else 0
                        self.seconds += gap + frame.samples / frame.sample_rate
                        yield gap, frame
            part.decoder.report(self.seconds - start)
        if not self.seconds:
            raise self._media.fault(Code.UNREADABLE_MEDIA, "holds no audio that can be decoded.")

    def packets(self) -> Iterator["av.Packet[Any]"]:
        """Yields the packets, for a count of the track's length that does not decode it."""
        for part in self._parts():
            yield from self._packets(part)

    def _packets(self, part: _Part) -> Iterator["av.Packet[Any]"]:
        return packets_with_successors(
            part.media, part.stream, part.decoder, self.stream_ids, self._index
        )

    def _parts(self) -> Iterator[_Part]:
        """Each part is looked for once the one before it has been read."""
        part: _Part | None = _part_of(self._media, 0, self._index)
        while part:
            yield part
            part = self._part_after(part)

    def _part_after(self, part: _Part) -> _Part | None:
        """Returns the next file that has sound, and warns of what lies before it unread."""
        whole, decoder = self._media.whole, part.decoder
        end, unread = part.offset + decoder.end, decoder.unread_bytes()
        start: int | None = end
        if end == whole.size:
            read = max(1, decoder.bytes_read, 0 if unread else part.media.declared_end)
            start = find_media(whole, part.offset + read)
        if unread and start in (None, end):
            self._media.warn_unread(unread, self.seconds, "could not be decoded.")
        first_start, following = start, None
        while start is not None and not (following := self._open_part(start)):
            start = find_media(whole, start + 1)
        skipped = whole.part(first_start or whole.size, start)
        if skipped.size and not holds_only_tags(skipped, 0):
            reason = "is another file, with no sound that can be read."
            self._media.warn_unread(skipped.size, self.seconds, reason)
        return following

    def _open_part(self, offset: int) -> _Part | None:
        try:
            media = self._media.open_range(offset)
            tracks = media.audio_tracks(None)
        except PermanentFault:
            return None
        return (
            _part_of(media, offset, self._index if self._index in tracks else tracks[0])
            if tracks
            else None
        )


def _part_of(media: Media, offset: int, index: int) -> _Part:
    stream = media.container.streams.audio[index]
    return _Part(offset, media, stream, StreamDecoder(media, stream))
