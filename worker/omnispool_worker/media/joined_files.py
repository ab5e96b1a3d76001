"""Finds the joins in media files that were concatenated, as by `cat a.wav b.wav`.

FFmpeg either stops at the end of the first file, or decodes the next as if it had the same format.
In Ogg, each of the concatenated files is called a link.
"""

import re
import struct

from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.signatures import START_OF_MEDIA
from omnispool_worker.media.truncation import OGG_HEADER_BYTES

_SIGNATURE_BYTES = 32
_SEARCH_CHUNK_BYTES = 256 * 1024
_FIRST_OGG_PAGE = re.compile(rb"OggS\0\x02\0{8}....\0{4}", re.DOTALL)
# The groups are the page's stream serial number and its sequence number.
_OGG_PAGE = re.compile(rb"OggS\0[\0-\x07].{8}(....)(....)", re.DOTALL)
_FLAC_HEADER = re.compile(rb"fLaC[\0\x80]\0\0\x22")
# When a file is spot-checked for an appended file, this much is read at each place. It is more than
# the largest Ogg page, so that a page starts in every sample.
_SAMPLE_BYTES = 64 * 1024
_LEAST_BYTES_TO_SAMPLE = 16 * _SAMPLE_BYTES
_TAG = re.compile(rb"ID3[\x02-\x04]\0|APETAGEX|LIST....INFO", re.DOTALL)


def declared_end(file: BlockFile, *, sparingly: bool = False) -> int | None:
    """Returns the offset at which an Ogg, MP4, Matroska, RIFF or AIFF file says that it ends.

    Finding an Ogg file's end means walking all its pages. With `sparingly`, that is done only if a
    sample of the pages suggests that another file is appended.
    """
    head = file.read_at(0, 12)
    if head.startswith(b"OggS"):
        return None if sparingly and _seems_one_ogg_link(file) else _next_ogg_link(file)
    if head[4:8] == b"ftyp":
        return _end_of_movie(file)
    if head.startswith(b"\x1aE\xdf\xa3"):
        # A Matroska file is two elements: the EBML header and the segment.
        return _end_of_element(file, _end_of_element(file, 0))
    if head.startswith((b"RIFF", b"FORM")):
        end = 8 + int.from_bytes(head[4:8], "little" if head.startswith(b"RIFF") else "big")
        return end if starts_media(file, end) else end + end % 2
    return None


def find_media(file: BlockFile, start: int, end: int | None = None) -> int | None:
    """Returns the offset of the first media file header between `start` and `end`."""
    return _search(
        file.part(0, end and min(end + _SIGNATURE_BYTES, file.size)), START_OF_MEDIA, start
    )


def has_second_flac_header(file: BlockFile) -> bool:
    first = _search(file, _FLAC_HEADER, 0)  # an ID3 tag may come before the header
    return first is not None and _search(file, _FLAC_HEADER, first + 1) is not None


def places_to_sample(size: int) -> list[int]:
    """Returns ascending offsets at which to check for an appended file, or none for a small file.

    Page numbers and timestamps restart in an appended file, so they drop between two samples,
    unless the appended file has caught up by the second sample. To make that unlikely, each offset
    is only about 1.5 times the previous one. To be missed, the appended file's numbers must then
    rise twice as fast per byte as the first file's.
    """
    if size < _LEAST_BYTES_TO_SAMPLE:
        return []
    places = [size - _SAMPLE_BYTES]
    while places[-1]:
        places.append(places[-1] * 2 // 3 // _SAMPLE_BYTES * _SAMPLE_BYTES)
    return places[::-1]


class JoinWatcher:
    """Searches just ahead of a demuxer for the header of another file.

    It is used for formats with no declared end, whose demuxers would read on into the next file.
    """

    def __init__(self, file: BlockFile) -> None:
        self.join: int | None = None
        self._file = file
        self._searched_to: int | None = None
        self._adts_settings: bytes | None = None

    def is_past_a_join(self, offset: int, size: int) -> bool:
        """Returns whether a packet belongs to an appended file. Packets must come in order."""
        start = offset + 1 if self._searched_to is None else self._searched_to
        if self.join is None and (self._searched_to is None or offset + size > start):
            self._searched_to = offset + size + _SEARCH_CHUNK_BYTES
            self.join = find_media(self._file, start, self._searched_to)
        return self.join is not None and offset >= self.join

    def changes_adts_settings(self, offset: int) -> bool:
        """Returns whether the raw AAC frame at `offset` changes the rate or channels.

        Raw AAC has no file header to search for, and its decoder may miss such a change, so the
        change is recorded as a join.
        """
        header = self._file.read_at(offset, 4)
        if header[:2] not in (b"\xff\xf1", b"\xff\xf9") or len(header) < 4:
            return False
        previous, self._adts_settings = self._adts_settings, bytes([header[2], header[3] >> 6])
        if previous in (None, self._adts_settings):
            return False
        self.join = offset
        return True


def starts_media(file: BlockFile, offset: int) -> bool:
    return bool(START_OF_MEDIA.match(file.read_at(offset, _SIGNATURE_BYTES)))


def holds_only_tags(file: BlockFile, start: int) -> bool:
    """Guesses whether the bytes from `start` on are only tags (such as cover art) or padding."""
    places = (start, (start + file.size) // 2, max(start, file.size - 256))
    first, middle, last = (file.read_at(place, 256) for place in places)
    return bool(_TAG.search(first)) or b"APETAGEX" in last or not any(middle + last)


def _search(file: BlockFile, pattern: re.Pattern[bytes], start: int) -> int | None:
    chunk_bytes = _SEARCH_CHUNK_BYTES
    for offset in range(start, file.size, chunk_bytes):
        if found := pattern.search(file.read_at(offset, chunk_bytes + _SIGNATURE_BYTES)):
            return offset + found.start()
    return None


def _seems_one_ogg_link(file: BlockFile) -> bool:
    """Returns whether sampled pages suggest one Ogg file: no new stream or restarted numbering."""
    places = places_to_sample(file.size)
    latest_page: dict[bytes, int] = {}
    for place in places:
        pages = _OGG_PAGE.findall(file.read_at(place, _SAMPLE_BYTES))
        for stream, written in pages:
            number = int.from_bytes(written, "little")
            is_new = stream not in latest_page
            if (is_new and (place or number)) or number <= latest_page.get(stream, -1):
                return False
            latest_page[stream] = number
        if not pages:
            return False
    return bool(places)


def _next_ogg_link(file: BlockFile) -> int | None:
    """Returns the offset of a file that is appended to the first Ogg file, if there is one.

    Ogg calls each file of such a chain a link. A link opens with a beginning-of-stream page for
    each of its streams, so any later page of that kind starts another link.
    """
    previous, offset, has_begun = 0, 0, False
    while (header := file.read_at(offset, OGG_HEADER_BYTES)).startswith(b"OggS"):
        is_first = bool(_FIRST_OGG_PAGE.match(header))
        if is_first and has_begun:
            return offset
        has_begun |= not is_first
        sizes = file.read_at(offset + OGG_HEADER_BYTES, header[-1])
        previous, offset = offset, offset + OGG_HEADER_BYTES + len(sizes) + sum(sizes)
    if starts_media(file, offset):
        return offset
    # If the last page was truncated, its declared size reaches into the appended file. So search
    # from the start of that page, not from its declared end.
    return _search(file, _FIRST_OGG_PAGE, previous + 1) if offset != file.size else None


def _end_of_movie(file: BlockFile) -> int:
    """Returns where the first MP4 file ends, by walking its top-level boxes.

    A second `ftyp` box starts another file, unless a `moof` follows it: then it starts a fragment
    of the same one.
    """
    offset, latest_start, has_index = 0, 0, False
    while len(header := file.read_at(offset, 16)) == 16:
        size, name, large_size = struct.unpack(">I4sQ", header)
        size = large_size if size == 1 else size
        if name == b"ftyp" and has_index:
            latest_start = offset
        elif name == b"moof":
            latest_start = 0
        elif name in (b"moov", b"mdat") and latest_start:
            return latest_start
        has_index |= name == b"moov"
        if size < 8 or not name.isascii() or offset + size > file.size:
            break
        offset += size
    return offset


def _end_of_element(file: BlockFile, offset: int) -> int:
    """Returns where the Matroska element at `offset` ends.

    Its four-byte id is followed by its size, a variable-length integer whose leading zero bits say
    how many bytes it takes.
    """
    field = file.read_at(offset + 4, 8) or b"\x80"
    length = 9 - field[0].bit_length()
    size = int.from_bytes(field[:length]) & (1 << 7 * length) - 1
    return offset + 4 + length + size
