"""Checks a WAV header's length against the file, and supplies headers that FFmpeg can read."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from omnispool_worker.media.decoder.block_file import BlockFile

_MAX_CHUNKS = 100
_OKI_ADPCM = 0x10
# WAV format tags for G.729: the one that FFmpeg knows, and Sipro Lab's two, which it does not.
_G729, _OTHER_G729_TAGS = b"\x83\0", (b"\x33\x01", b"\x34\x01")
_MAX_BYTES_BEFORE_FORMAT = 1024**2
# A writer that cannot seek back puts a placeholder at least this large in the size field.
_UNKNOWN_SIZES = 0x7FFF0000
# Fewer bytes than this after the declared samples are padding or a stray tag, not more audio.
_MIN_HIDDEN_BYTES = 256


@dataclass(frozen=True)
class WavLength:
    """How a WAV file's real length differs from the one that its header declares."""

    understated: bool = False
    cut_short_of_seconds: float | None = None


def wav_length(file: io.RawIOBase, size: int) -> WavLength | None:
    """Compares the header with the file's size. Returns None if not a WAV, or of unknown length."""
    bytes_per_second = 0
    for name, start, length in _chunks(file):
        end = start + length
        if name == b"fmt ":
            bytes_per_second = int.from_bytes(file.read(12)[8:], "little")
        elif name == b"data":
            if end <= size:
                return WavLength(understated=length > 0 and _samples_follow(file, end, size))
            if length >= _UNKNOWN_SIZES or not bytes_per_second:
                return None
            return WavLength(cut_short_of_seconds=length / bytes_per_second)
    return None


def with_known_tag(file: BlockFile) -> BlockFile:
    """Returns the file, with any G.729 format tag replaced by the one that FFmpeg knows."""
    start = next((start for name, start, _ in _chunks(file) if name == b"fmt "), 0)
    if 0 < start < _MAX_BYTES_BEFORE_FORMAT and file.read_at(start, 2) in _OTHER_G729_TAGS:
        return file.part(start + 2, header=file.read_at(0, start) + _G729)
    return file


def _chunks(file: io.RawIOBase) -> Iterator[tuple[bytes, int, int]]:
    """Seeks to the content of each chunk of a WAV, and yields its name, offset and length."""
    file.seek(0)
    head = file.read(12)
    if head[:4] != b"RIFF" or head[8:] != b"WAVE":
        return
    for _ in range(_MAX_CHUNKS):
        header = file.read(8)
        if len(header) < 8:
            return
        name, length = struct.unpack("<4sI", header)
        start = file.tell()
        yield name, start, length
        file.seek(start + length + length % 2)


def _samples_follow(file: io.RawIOBase, end: int, size: int) -> bool:
    if size - end < _MIN_HIDDEN_BYTES:
        return False
    file.seek(end)
    following = file.read(9)
    for tail in (following, following[1:]):  # an odd-sized chunk may be followed by a pad byte
        fits = int.from_bytes(tail[4:8], "little") <= size - end
        if tail.startswith(b"ID3") or (re.fullmatch(rb"[\w ]{4}", tail[:4]) and fits):
            return False
    return True


def dialogic_header(size: int, rate: int) -> bytes:
    """Returns a WAV header for `size` bytes of Dialogic ADPCM, which FFmpeg cannot read raw."""
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, _OKI_ADPCM, 1, rate, rate // 2, 1, 4)
    size = min(size, _UNKNOWN_SIZES)
    return (
        struct.pack("<4sI4s", b"RIFF", size + 36, b"WAVE")
        + form
        + struct.pack("<4sI", b"data", size)
    )
