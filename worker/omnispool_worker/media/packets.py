"""Decoding one stream to its very end, past whatever is damaged."""

from collections.abc import Iterator
from typing import Any

import av

from omnispool.schemas.results import WarningCode
from omnispool.text import counted
from omnispool_worker.media.container import Media
from omnispool_worker.media.cut_ends import LARGEST_OGG_PAGE, unfinished_unit
from omnispool_worker.media.joined_files import JoinWatcher, holds_only_tags

_MAX_READ_ERRORS_IN_A_ROW = 100
# Unless a file in one of these declares its end, FFmpeg takes what follows for more of the same.
_ENDLESS_FORMATS = ("wav", "au", "flac", "mp3", "aac", "ac3", "amr", "tta", "matroska,webm")
# An index or a footer may take this much of a file after its last packet.
_TRAILER_BYTES, _TRAILER_SHARE = 4096, 0.1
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
        self._joins = JoinWatcher(media.file)
        self._damaged_bytes = 0
        self.bytes_read = 0  # to the end of the latest packet of any stream

    def decode(self, packet: "av.Packet[Any]") -> list[Any]:
        """Returns a packet's frames, which are none if it is damaged."""
        try:
            return packet.decode()
        except av.FFmpegError:
            if not _is_padding(packet):
                self._damaged_packets += 1
                self._damaged_bytes += packet.size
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
                    if self._is_in_another_file(packet):
                        return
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

    def _is_in_another_file(self, packet: "av.Packet[Any]") -> bool:
        media, name = self._media, self._media.container.format.name
        has_an_end = 0 < media.declared_end <= media.size and not (
            media.wav and media.wav.understated
        )
        if has_an_end or name not in _ENDLESS_FORMATS or packet.pos is None:
            return False
        if name == "aac" and self._joins.changes_adts_settings(packet.pos):
            return True
        return self._joins.is_past_a_join(packet.pos, packet.size)

    @property
    def end(self) -> int:
        """Gives the size of the file, or of its first part if another has been found in it."""
        return self._joins.join or self._media.size

    def unread_bytes(self) -> int:
        """Returns how much lies after the last packet, if that is more than a trailer explains."""
        media = self._media
        explained = 0 if self._gave_up else min(media.declared_end, media.size)
        end = max(self.bytes_read, explained)
        unread = self.end - end
        # The packets of an Ogg page all give the position of its start.
        trailer = LARGEST_OGG_PAGE if media.container.format.name == "ogg" else _TRAILER_BYTES
        if unread <= 0 or (
            unread < max(trailer, _TRAILER_SHARE * media.size) and not self._gave_up
        ):
            return 0
        return 0 if holds_only_tags(media.file, end) else unread

    def forget_damage(self) -> None:
        """Drops what has been counted, since it lay before the range or has been warned of."""
        self._damaged_packets, self._damaged_seconds, self._damaged_bytes = 0, 0.0, 0

    def report_damage(self) -> None:
        """Warns of the packets that could not be decoded."""
        media, kind = self._media, self._stream.type
        if self._damaged_packets:
            media.warn(
                WarningCode.DAMAGED_MEDIA,
                f"has {counted(self._damaged_packets, 'damaged packet')} of {kind}, passed over: "
                f"at least {self._damaged_seconds:.2f} s, and "
                f"{self._damaged_bytes / media.whole.size:.0%} of the file.",
            )
            self.forget_damage()

    def report(self, seconds: float) -> None:
        """Warns of what was lost, given where the stream ended."""
        self.report_damage()
        media, kind = self._media, self._stream.type
        declared = media.declared_seconds(self._stream if self._stream.duration else None)
        if declared and max(seconds, self._others_end) < declared - _LENGTH_TOLERANCE_SECONDS:
            media.warn(
                WarningCode.TRUNCATED_MEDIA,
                f"seems cut off: {seconds:.1f} s of {kind} were decoded, of the {declared:.1f} s "
                "that its header declares.",
            )
        elif unit := unfinished_unit(media.file.part(0, self.end), media.container.format.name):
            media.warn(
                WarningCode.TRUNCATED_MEDIA,
                f"seems cut off: it ends in the middle of a {unit}, after {seconds:.1f} s of "
                f"{kind}.",
            )
        if media.wav and media.wav.understated:
            media.warn(
                WarningCode.WRONG_LENGTH_HEADER,
                f"holds more than its header declares. All {seconds:.1f} s were decoded.",
            )


def _is_padding(packet: "av.Packet[Any]") -> bool:
    """Such is the byte that evens out a WAV's length, and the tag between two joined MP3s."""
    return packet.size == 1 or bytes(packet)[:3] in (b"ID3", b"TAG")
