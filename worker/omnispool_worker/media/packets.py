"""Decodes one stream to its end, skipping damaged packets and reporting what was lost."""

from collections.abc import Iterator
from typing import Any

import av

from omnispool.schemas.results import WarningCode
from omnispool.text import counted
from omnispool_worker.media.container import Media
from omnispool_worker.media.joined_files import JoinWatcher, holds_only_tags
from omnispool_worker.media.truncation import LARGEST_OGG_PAGE, unfinished_unit

_MAX_READ_ERRORS_IN_A_ROW = 100
# In these formats FFmpeg decodes an appended file as part of the first file, unless the first
# declares where it ends.
_ENDLESS_FORMATS = ("wav", "au", "flac", "mp3", "aac", "ac3", "amr", "tta", "matroska,webm")
# Bytes after the last packet are taken for an index or a footer, rather than for lost media, if
# they are fewer than this number or this share of the file.
_TRAILER_BYTES, _TRAILER_SHARE = 4096, 0.1
# Declared lengths are commonly off by a few codec frames.
_LENGTH_TOLERANCE_SECONDS = 0.5


class StreamDecoder:
    """Demuxes and decodes one stream, and counts the packets that fail."""

    def __init__(
        self, media: Media, stream: av.stream.Stream, codec: av.VideoCodecContext | None = None
    ) -> None:
        """`codec` replaces the decoder that FFmpeg chose for the stream."""
        self._codec = codec
        self._media = media
        self._stream = stream
        self._damaged_packets = 0
        self._damaged_seconds = 0.0
        self._others_end = 0.0
        self._gave_up = False
        self._joins = JoinWatcher(media.file)
        self._damaged_bytes = 0
        self.bytes_read = 0  # the offset at which the latest packet, of any stream, ends

    def decode(self, packet: "av.Packet[Any]") -> list[Any]:
        """Returns a packet's frames, or an empty list if it is damaged."""
        try:
            return self._codec.decode(packet) if self._codec else packet.decode()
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
                    if errors and packet.size:  # consecutive errors count as one damaged packet
                        self._damaged_packets, errors = self._damaged_packets + 1, 0
                    if self._is_in_another_file(packet):
                        return
                    self.bytes_read = max(self.bytes_read, (packet.pos or 0) + packet.size)
                    if packet.stream.index == index:
                        yield packet
                    elif packet.pts is not None and not self._stream.duration:
                        # This stream declares no length of its own. The file is complete if any
                        # stream reaches the file's declared length, so track the others too.
                        end = (packet.pts + (packet.duration or 0)) * float(packet.time_base or 0)
                        self._others_end = max(self._others_end, end - self._media.origin)
                return
            except IndexError:
                # PyAV raises this when it flushes a stream that appeared after the file was opened.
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
        """The offset at which an appended file was found, or otherwise the file's size."""
        return self._joins.join or self._media.size

    def unread_bytes(self) -> int:
        """Returns the number of bytes after the last packet, or 0 if they are a footer or tags."""
        media = self._media
        explained = 0 if self._gave_up else min(media.declared_end, media.size)
        end = max(self.bytes_read, explained)
        unread = self.end - end
        # Every packet of an Ogg page reports the page's offset, so a whole page may seem unread.
        trailer = LARGEST_OGG_PAGE if media.container.format.name == "ogg" else _TRAILER_BYTES
        if unread <= 0 or (
            unread < max(trailer, _TRAILER_SHARE * media.size) and not self._gave_up
        ):
            return 0
        return 0 if holds_only_tags(media.file, end) else unread

    def forget_damage(self) -> None:
        """Resets the counts, for damage that was already reported or lies before the range."""
        self._damaged_packets, self._damaged_seconds, self._damaged_bytes = 0, 0.0, 0

    def report_damage(self) -> None:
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
        """Warns of damage, truncation or a wrong header, once the stream has ended at `seconds`."""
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
    """Recognises packets that are not damage: a WAV's pad byte, or a tag between joined MP3s."""
    return packet.size == 1 or bytes(packet)[:3] in (b"ID3", b"TAG")
