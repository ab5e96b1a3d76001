"""Detects from its last bytes that a file was truncated, in formats that declare no length.

Only an incomplete page, packet or frame counts as evidence. A missing end-of-stream mark does not:
a recorder that is stopped often writes none, and tags or padding may follow the audio.
"""

import re

from omnispool_worker.media.decoder.block_file import BlockFile

_ID3V1_BYTES = 128

LARGEST_OGG_PAGE = 65_307
_OGG_PAGE_START = re.compile(rb"OggS\0[\0-\x07]")
# The size of a page's fixed header, whose last byte is the length of the segment table after it.
OGG_HEADER_BYTES = 27

_TS_SYNC_BYTE, _TS_PACKET_BYTES = b"G", 188
# Bytes from one packet to the next: M2TS adds a timestamp, and some tuners add error correction.
_TS_STRIDES = (188, 192, 204)

_MP3_FRAME_START = re.compile(rb"\xff(?=[\xe0-\xff])")
_MP3_HEADER_BYTES, _LARGEST_MP3_FRAME = 4, 1729
_MPEG_1, _MPEG_2, _MPEG_2_5 = 3, 2, 0  # the values of a frame header's version field
_LAYER_2, _LAYER_3 = 2, 1
_MPEG_1_RATES = (44_100, 48_000, 32_000)
_RATE_DIVISORS = {_MPEG_1: 1, _MPEG_2: 2, _MPEG_2_5: 4}
_MPEG_1_KILOBITS = {
    _LAYER_2: (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    _LAYER_3: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
}
_MPEG_2_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)

# Sync marks are so short that audio or a tag may contain one by chance. This many in a row, each at
# the right distance, are taken as real.
_MARKS_IN_A_ROW = 5


def unfinished_unit(file: BlockFile, format_name: str) -> str | None:
    """Returns "page", "packet" or "frame" if the file ends in the middle of one, else None."""
    if file.size > _ID3V1_BYTES and file.read_at(file.size - _ID3V1_BYTES, 3) == b"TAG":
        # Drop the ID3v1 tag, which could be mistaken for the rest of an incomplete frame.
        file = file.part(0, file.size - _ID3V1_BYTES)

    def tail(length: int) -> bytes:
        return file.read_at(max(0, file.size - length), length)

    if format_name == "ogg" and _ends_inside_ogg_page(tail(LARGEST_OGG_PAGE + OGG_HEADER_BYTES)):
        return "page"
    if format_name == "mpegts" and _ends_inside_ts_packet(tail(_MARKS_IN_A_ROW * max(_TS_STRIDES))):
        return "packet"
    if format_name == "mp3" and _ends_inside_mp3_frame(tail(_MARKS_IN_A_ROW * _LARGEST_MP3_FRAME)):
        return "frame"
    return None


def _ends_inside_ogg_page(tail: bytes) -> bool:
    starts = [found.start() for found in _OGG_PAGE_START.finditer(tail)]
    if not starts:
        return False
    page = tail[starts[-1] :]
    if len(page) < OGG_HEADER_BYTES:
        return True
    body = OGG_HEADER_BYTES + page[OGG_HEADER_BYTES - 1]
    end = body + sum(page[OGG_HEADER_BYTES:body])
    # The file may also end within the first bytes of a next page, too few for the pattern to match.
    return end > len(page) or (end < len(page) and b"OggS\0".startswith(page[end:]))


def _ends_inside_ts_packet(tail: bytes) -> bool:
    def has_packets(stride: int, last_bytes: int) -> bool:
        marks = tail[-last_bytes::-stride]
        return marks.startswith(_TS_SYNC_BYTE * _MARKS_IN_A_ROW)

    # Payload bytes can look like sync bytes, so first check if the file ends with a whole packet.
    if any(has_packets(s, whole) for s in _TS_STRIDES for whole in (_TS_PACKET_BYTES, s)):
        return False
    return any(has_packets(s, part) for s in _TS_STRIDES for part in range(1, _TS_PACKET_BYTES))


def _ends_inside_mp3_frame(tail: bytes) -> bool:
    for found in _MP3_FRAME_START.finditer(tail):
        offset, frames = found.start(), 0
        while size := _mp3_frame_bytes(tail[offset : offset + _MP3_HEADER_BYTES]):
            offset, frames = offset + size, frames + 1
        if frames >= _MARKS_IN_A_ROW:
            # The file may also end inside the next frame's header, before the fields that give its
            # size.
            rest = tail[offset:]
            is_like_a_header = tail.startswith(rest[:2], found.start())
            return offset > len(tail) or (0 < len(rest) < _MP3_HEADER_BYTES and is_like_a_header)
    return False


def _mp3_frame_bytes(header: bytes) -> int | None:
    """Returns the size of the MP3 or MP2 frame with this header, or None if it is not a header."""
    if len(header) < _MP3_HEADER_BYTES or not _MP3_FRAME_START.match(header):
        return None
    version, layer = header[1] >> 3 & 3, header[1] >> 1 & 3
    bitrate_index, rate_index, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    is_known = version in _RATE_DIVISORS and layer in _MPEG_1_KILOBITS
    if not is_known or bitrate_index in (0, 15) or rate_index == 3:
        return None
    kilobits = _MPEG_1_KILOBITS[layer] if version == _MPEG_1 else _MPEG_2_KILOBITS
    samples = 576 if layer == _LAYER_3 and version != _MPEG_1 else 1152
    rate = _MPEG_1_RATES[rate_index] // _RATE_DIVISORS[version]
    return samples * kilobits[bitrate_index - 1] * 1000 // (8 * rate) + padding
