"""Decodes one audio track to the file's end, across concatenated files and changes of stream."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import av

from omnispool.errors import Code, PermanentFault
from omnispool.schemas.results import WarningCode
from omnispool_worker.media.audio.successors import packets_with_successors
from omnispool_worker.media.container import Media
from omnispool_worker.media.joined_files import find_media, holds_only_tags
from omnispool_worker.media.packets import StreamDecoder
from omnispool_worker.media.seeking import can_seek, seek_to_range
from omnispool_worker.media.time_range import EntryPoint
from omnispool_worker.media.timeline import RESET_SECONDS, Timeline

_MIN_GAP_SECONDS = 0.1
_RESAMPLER_RUN_UP_SECONDS = 0.05


@dataclass(frozen=True)
class _Part:
    """One of the files in a concatenation. Most inputs have only one part."""

    offset: int
    media: Media
    stream: av.AudioStream
    decoder: StreamDecoder


class AudioTrack:
    """Yields a track's frames, continuing into any file that was appended to the first."""

    def __init__(self, media: Media, index: int) -> None:
        self.seconds = 0.0  # the time up to which the track has been read
        self.stream_ids: set[int] = set()  # broadcast streams that replaced the track's own
        # How many seconds the file's timestamps are ahead of the decoded audio's running length. A
        # time range starts at a timestamp, so its end is corrected by this drift, or adjacent
        # ranges would not meet. It is measured only when a range of a seekable file is read.
        self.drift = 0.0
        self._media, self._index = media, index
        self._decoder: StreamDecoder | None = None

    def frames(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """Yields (seconds of silence before the frame, frame).

        The frames start at or before the time range `media.wanted`, and continue to the file's end.
        """
        wanted = self._media.wanted
        by_timestamps = not wanted.is_whole and can_seek(self._media)
        skew = self.skew() if by_timestamps else 0
        has_sought = by_timestamps and self.seek(skew)
        for part in self._parts():
            start, self._decoder = self.seconds, part.decoder
            timeline = Timeline(part.media, part.stream, start)
            frames = self._frames_of(part)
            if wanted.entry and not part.offset:
                frames = self._frames_from(wanted.entry, part, timeline)
            elif has_sought and not part.offset:
                frames = self._without_run_up(frames, timeline, skew)
            # `timeline.place` smooths over jumps in the timestamps, so a second Timeline is kept to
            # read them unadjusted, for measuring drift.
            stamps = Timeline(part.media, part.stream, start - skew)
            for frame in frames:
                gap = timeline.place(frame.pts, self.seconds) - self.seconds
                gap = gap if gap > _MIN_GAP_SECONDS else 0
                if by_timestamps and frame.pts is not None:
                    self._note_drift(stamps.seconds(frame.pts) - self.seconds - gap)
                if self.seconds < wanted.start:
                    part.decoder.forget_damage()
                self.seconds += gap + frame.samples / frame.sample_rate
                yield gap, frame
            # The caller reads a little ahead, so it may reach the file's end although its range
            # stops earlier. A truncated end is reported only by the range that contains it.
            if self.seconds > wanted.limit:
                part.decoder.report_damage()
            elif self.seconds >= wanted.start:
                part.decoder.report(self.seconds - start)
        if not self.seconds:
            raise self._media.fault(Code.UNREADABLE_MEDIA, "holds no audio that can be decoded.")

    def _note_drift(self, drift: float) -> None:
        if drift < self.drift - RESET_SECONDS:
            self._media.warn(
                WarningCode.TIMELINE_JUMP,
                f"has timestamps that jump back at {self.seconds:.1f} s, so sound after that may "
                "be missing, repeated or misplaced. Convert it to FLAC, and submit that.",
            )
        self.drift = drift

    def report_damage(self) -> None:
        """Warns of damaged packets. For callers that stop reading before the file's end."""
        if self._decoder:
            self._decoder.report_damage()

    def skew(self) -> float:
        """Returns the first frame's time if it is too small to count as a gap, and otherwise 0.

        A full decode starts such a track at 0, so times after a seek must be shifted by as much.
        This moves the container's read position.
        """
        first = self._next_time()
        return first if first is not None and first <= _MIN_GAP_SECONDS else 0

    def seek(self, skew: float = 0) -> bool:
        """Seeks to just before `media.wanted`, and returns whether that worked."""
        return seek_to_range(self._media, lambda: self._next_time(skew))

    def _next_time(self, skew: float = 0) -> float | None:
        part = _part_of(self._media, 0, self._index)
        for frame in self._frames_of(part):
            if frame.pts is not None:
                return Timeline(part.media, part.stream).seconds(frame.pts) - skew
        return None

    def _frames_of(
        self, part: _Part, packets: Iterable["av.Packet[Any]"] | None = None
    ) -> Iterator[av.AudioFrame]:
        for packet in packets or self._packets(part):
            for frame in part.decoder.decode(packet):
                if frame.samples and frame.sample_rate:
                    yield frame

    def _frames_from(
        self, entry: EntryPoint, part: _Part, timeline: Timeline
    ) -> Iterator[av.AudioFrame]:
        part.media.container.seek(entry.offset, unsupported_byte_offset=True)
        packets = self._packets(part)
        first = list(islice(packets, 1))
        timeline.anchor((first[0].pts or 0) if first else 0, entry.seconds)
        return self._without_run_up(self._frames_of(part, chain(first, packets)), timeline, 0)

    def _without_run_up(
        self, frames: Iterator[av.AudioFrame], timeline: Timeline, skew: float
    ) -> Iterator[av.AudioFrame]:
        """Skips frames from where a seek landed to just before the range, and sets `seconds`."""
        start = self._media.wanted.start
        for frame in frames:
            stamped = self.seconds if frame.pts is None else timeline.seconds(frame.pts) - skew
            self.seconds = stamped + frame.samples / frame.sample_rate
            if self.seconds > start - _RESAMPLER_RUN_UP_SECONDS:
                self.seconds = min(stamped, start)
                return chain([frame], frames)
        return frames

    def packets(self) -> Iterator["av.Packet[Any]"]:
        """Yields the track's packets, so that its length can be measured without decoding."""
        for part in self._parts():
            yield from self._packets(part)

    def _packets(self, part: _Part) -> Iterator["av.Packet[Any]"]:
        return packets_with_successors(
            part.media, part.stream, part.decoder, self.stream_ids, self._index
        )

    def _parts(self) -> Iterator[_Part]:
        """Yields the concatenated files. Each must be read before the next can be found."""
        part: _Part | None = _part_of(self._media, 0, self._index)
        while part:
            yield part
            part = self._part_after(part)

    def _part_after(self, part: _Part) -> _Part | None:
        """Returns the next concatenated file that has audio, and warns of any bytes skipped."""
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
