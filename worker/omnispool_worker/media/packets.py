"""Decoding one stream to its very end, past whatever is damaged."""

from collections.abc import Iterator
from typing import Any

import av

from omnispool.schemas.results import WarningCode
from omnispool_worker.media.container import Media
from omnispool_worker.media.joined_files import holds_only_tags

_MAX_READ_ERRORS_IN_A_ROW = 100
# An index or a footer may take this much of a file after its last packet.
_TRAILER_BYTES, _TRAILER_SHARE = 4096, 0.1
_LARGEST_OGG_PAGE = 65_307  # its packets all give the position of its start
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
        self._gave_up = False
        self.bytes_read = 0  # to the end of the latest packet of any stream

    def decode(self, packet: "av.Packet[Any]") -> list[Any]:
        """Returns a packet's frames, which are none if it is damaged."""
        try:
            return packet.decode()
        except av.FFmpegError:
            if not _is_padding(packet):
                self._damaged_packets += 1
                self._damaged_seconds += float((packet.duration or 0) * (packet.time_base or 0))
            return []

    def packets(self) -> Iterator["av.Packet[Any]"]:
        """Yields the stream's packets, reading on past errors."""
        index, errors = self._stream.index, 0
        while errors < _MAX_READ_ERRORS_IN_A_ROW:
            try:
                for packet in self._media.container.demux():
                    if errors and packet.size:  # errors in a row are one damaged place
                        self._damaged_packets, errors = self._damaged_packets + 1, 0
                    self.bytes_read = max(self.bytes_read, (packet.pos or 0) + packet.size)
                    if packet.stream.index == index:
                        yield packet
                    elif packet.pts is not None and not self._stream.duration:
                        # Where only the file has a length, any stream may be the one to reach it.
                        end = (packet.pts + (packet.duration or 0)) * float(packet.time_base or 0)
                        self._others_end = max(self._others_end, end - self._media.origin)
                return
            except IndexError:  # a stream that began after the file was opened, at the very end
                return
            except av.FFmpegError:
                errors += 1
        self._gave_up = True

    def unread_bytes(self) -> int:
        """Returns how much lies after the last packet, if that is more than a trailer explains."""
        media = self._media
        explained = 0 if self._gave_up else min(media.declared_end, media.size)
        end = max(self.bytes_read, explained)
        unread = media.size - end
        trailer = _LARGEST_OGG_PAGE if media.container.format.name == "ogg" else _TRAILER_BYTES
        if unread < max(trailer, _TRAILER_SHARE * media.size) and not self._gave_up:
            return 0
        return 0 if holds_only_tags(media.file, end) else unread

    def report(self, seconds: float) -> None:
        """Warns of what was lost, given where decoding ended."""
        media, kind = self._media, self._stream.type
        if self._damaged_packets:
            media.warn(
                WarningCode.DAMAGED_MEDIA,
                f"has {self._damaged_packets} damaged packet(s) of {kind}, at least "
                f"{self._damaged_seconds:.2f} s, which were passed over.",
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


def _is_padding(packet: "av.Packet[Any]") -> bool:
    """Such is the byte that evens out a WAV's length, and the tag between two joined MP3s."""
    return packet.size == 1 or bytes(packet)[:3] in (b"ID3", b"TAG")
