"""Finding where a file ends, when others were joined on behind it. FFmpeg would stop there."""

import re
import struct

from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.signatures import START_OF_MEDIA

_SIGNATURE_BYTES = 32
_SEARCH_STEP_BYTES = 256 * 1024
_FIRST_OGG_PAGE = re.compile(rb"OggS\0\x02\0{8}....\0{4}", re.DOTALL)
_OGG_HEADER_BYTES = 27
_OGG_PAGE = re.compile(rb"OggS\0[\0-\x07].{8}(....)(....)", re.DOTALL)  # its stream and its number
_FLAC_HEADER = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_SAMPLE_BYTES = 64 * 1024  # more than the largest Ogg page
_LEAST_BYTES_TO_SAMPLE = 16 * _SAMPLE_BYTES
_TAG = re.compile(rb"ID3[\x02-\x04]\0|APETAGEX|LIST....INFO", re.DOTALL)


def declared_end(file: BlockFile, *, sparingly: bool = False) -> int | None:
    """Returns where the file's own structure says that it ends, in the formats that tell.

    With `sparingly`, an Ogg file is read whole only if samples of its pages suggest a join.
    """
    head = file.read_at(0, 12)
    if head.startswith(b"OggS"):
        return None if sparingly and _seems_one_ogg_link(file) else _next_ogg_link(file)
    if head[4:8] == b"ftyp":
        return _end_of_movie(file)
    if head.startswith(b"\x1aE\xdf\xa3"):
        return _end_of_element(file, _end_of_element(file, 0))  # the header, then the segment
    if head.startswith((b"RIFF", b"FORM")):
        end = 8 + int.from_bytes(head[4:8], "little" if head.startswith(b"RIFF") else "big")
        return end if starts_media(file, end) else end + end % 2
    return None


def find_media(file: BlockFile, start: int, end: int | None = None) -> int | None:
    """Returns the first place in this range where a file with a header begins."""
    return _search(
        file.part(0, end and min(end + _SIGNATURE_BYTES, file.size)), START_OF_MEDIA, start
    )


def has_second_flac_header(file: BlockFile) -> bool:
    """Searches all of a FLAC file for the start of another."""
    first = _search(file, _FLAC_HEADER, 0)  # a tag may come before it
    return first is not None and _search(file, _FLAC_HEADER, first + 1) is not None


def places_to_sample(size: int) -> list[int]:
    """Returns rising offsets at which to look for a join, or none if it is as quick to read all.

    A join shows as a count, of pages or of time, that starts again. So it stays hidden if the new
    count overtakes the old one before the next sample. Each gap is therefore only half as long as
    all that lies before it: to hide in one, a file would have to count twice as fast for its size.
    """
    if size < _LEAST_BYTES_TO_SAMPLE:
        return []
    places = [size - _SAMPLE_BYTES]
    while places[-1]:
        places.append(places[-1] * 2 // 3 // _SAMPLE_BYTES * _SAMPLE_BYTES)
    return places[::-1]


class JoinWatcher:
    """Looks just ahead of a demuxer for another file, in a format that would read on into it."""

    def __init__(self, file: BlockFile) -> None:
        self.join: int | None = None
        self._file = file
        self._searched_to: int | None = None
        self._adts_settings: bytes | None = None

    def is_past_a_join(self, offset: int, size: int) -> bool:
        """Takes each packet's place in turn. The file's own header lies before the first."""
        start = offset + 1 if self._searched_to is None else self._searched_to
        if self.join is None and (self._searched_to is None or offset + size > start):
            self._searched_to = offset + size + _SEARCH_STEP_BYTES
            self.join = find_media(self._file, start, self._searched_to)
        return self.join is not None and offset >= self.join

    def changes_adts_settings(self, offset: int) -> bool:
        """Bare AAC has no header but each frame's, and its decoder may miss a change of rate."""
        header = self._file.read_at(offset, 4)
        if header[:2] not in (b"\xff\xf1", b"\xff\xf9") or len(header) < 4:
            return False
        previous, self._adts_settings = self._adts_settings, bytes([header[2], header[3] >> 6])
        if previous in (None, self._adts_settings):
            return False
        self.join = offset
        return True


def starts_media(file: BlockFile, offset: int) -> bool:
    """Says whether a file with a header begins at this offset."""
    return bool(START_OF_MEDIA.match(file.read_at(offset, _SIGNATURE_BYTES)))


def holds_only_tags(file: BlockFile, start: int) -> bool:
    """Says whether the bytes from `start` on are tags, such as cover art, or padding."""
    places = (start, (start + file.size) // 2, max(start, file.size - 256))
    first, middle, last = (file.read_at(place, 256) for place in places)
    return bool(_TAG.search(first)) or b"APETAGEX" in last or not any(middle + last)


def _search(file: BlockFile, pattern: re.Pattern[bytes], start: int) -> int | None:
    step = _SEARCH_STEP_BYTES
    for offset in range(start, file.size, step):
        if found := pattern.search(file.read_at(offset, step + _SIGNATURE_BYTES)):
            return offset + found.start()
    return None


def _seems_one_ogg_link(file: BlockFile) -> bool:
    """Each link has streams of its own, and counts their pages from 0."""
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
    """A link opens with one first page for each of its streams, and has none after those."""
    previous, offset, has_begun = 0, 0, False
    while (header := file.read_at(offset, _OGG_HEADER_BYTES)).startswith(b"OggS"):
        is_first = bool(_FIRST_OGG_PAGE.match(header))
        if is_first and has_begun:
            return offset
        has_begun |= not is_first
        sizes = file.read_at(offset + _OGG_HEADER_BYTES, header[-1])
        previous, offset = offset, offset + _OGG_HEADER_BYTES + len(sizes) + sum(sizes)
    if starts_media(file, offset):
        return offset
    # A link that was cut off in a page runs into the next one, so the search starts a page back.
    return _search(file, _FIRST_OGG_PAGE, previous + 1) if offset != file.size else None


def _end_of_movie(file: BlockFile) -> int:
    """A fragment of the same movie may have an `ftyp` box too, but a `moof` follows it."""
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
    """After a Matroska element's id comes its size, whose leading zeros give its own length."""
    field = file.read_at(offset + 4, 8) or b"\x80"
    length = 9 - field[0].bit_length()
    size = int.from_bytes(field[:length]) & (1 << 7 * length) - 1
    return offset + 4 + length + size
