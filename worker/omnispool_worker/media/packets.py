"""Decoding one stream to its very end, past whatever is damaged."""

from collections.abc import Iterator
from typing import Any

import av

from omnispool.errors import Code
from omnispool.schemas.results import WarningCode
from omnispool_worker.media.container import Media

_MAX_READ_ERRORS_IN_A_ROW = 100
# Headers are commonly off by a few codec frames.
_LENGTH_TOLERANCE_SECONDS = 0.5


class StreamDecoder:
    """Decodes one stream, and counts what it could not."""

    def __init__(self, media: Media, stream: av.stream.Stream) -> None:
        self._media = media
        self._stream = stream
        self._damaged_packets = 0
        self._damaged_seconds = 0.0
        self._others_end = 0.0

    def frames(self) -> Iterator[Any]:
        """Yields every frame that can be decoded."""
        for packet in self.packets():
            yield from self.decode(packet)

    def decode(self, packet: "av.Packet[Any]") -> list[Any]:
        """Returns a packet's frames, which are none if it is damaged."""
        try:
            return packet.decode()
        except av.FFmpegError:
            self._damaged_packets += 1
            self._damaged_seconds += float((packet.duration or 0) * (packet.time_base or 0))
            return []

    def packets(self) -> Iterator["av.Packet[Any]"]:
        """Yields the stream's packets, reading on past errors."""
        # Where only the file has a length, any stream may be the one that reaches it.
        streams = [self._stream] if self._stream.duration else list(self._media.container.streams)
        index, errors = self._stream.index, 0
        while errors < _MAX_READ_ERRORS_IN_A_ROW:
            try:
                for packet in self._media.container.demux(streams):
                    errors = 0
                    if packet.stream.index == index:
                        yield packet
                    elif packet.pts is not None and packet.time_base:
                        end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                        self._others_end = max(self._others_end, end - self._media.origin)
                return
            except (av.FFmpegError, IndexError):  # IndexError: damage made up a new stream
                if not errors:  # errors in a row are one damaged place
                    self._damaged_packets += 1
                errors += 1

    def report(self, seconds: float) -> None:
        """Warns of what was lost, given where decoding ended."""
        media, kind = self._media, self._stream.type
        if seconds <= 0:
            raise media.fault(Code.UNREADABLE_MEDIA, f"holds no {kind} that can be decoded.")
        if self._damaged_packets:
            media.warn(
                WarningCode.DAMAGED_MEDIA,
                f"has {self._damaged_packets} damaged packet(s) of {kind}, at least "
                f"{self._damaged_seconds:.2f} s. The rest was decoded.",
            )
        declared = media.declared_seconds(self._stream if self._stream.duration else None)
        if declared and max(seconds, self._others_end) < declared - _LENGTH_TOLERANCE_SECONDS:
            media.warn(
                WarningCode.TRUNCATED_MEDIA,
                f"seems cut off: {seconds:.1f} s of {kind} were decoded, of the {declared:.1f} s "
                "that its header declares.",
            )
        if media.wav and media.wav.understated:
            media.warn(
                WarningCode.WRONG_LENGTH_HEADER,
                f"holds more than its header declares. All {seconds:.1f} s were decoded.",
            )
