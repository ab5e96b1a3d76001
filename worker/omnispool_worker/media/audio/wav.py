"""Checks a WAV header's length against the file, and makes a header for Dialogic audio."""

import io
import re
import struct
from dataclasses import dataclass

_MAX_CHUNKS = 100
_OKI_ADPCM = 0x10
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
    file.seek(0)
    head = file.read(12)
    if head[:4] != b"RIFF" or head[8:] != b"WAVE":
        return None
    bytes_per_second = 0
    for _ in range(_MAX_CHUNKS):
        header = file.read(8)
        if len(header) < 8:
            return None
        name, length = struct.unpack("<4sI", header)
        end = file.tell() + length
        if name == b"fmt ":
            bytes_per_second = int.from_bytes(file.read(12)[8:], "little")
        elif name == b"data":
            if end <= size:
                return WavLength(understated=length > 0 and _samples_follow(file, end, size))
            if length >= _UNKNOWN_SIZES or not bytes_per_second:
                return None
            return WavLength(cut_short_of_seconds=length / bytes_per_second)
        file.seek(end + length % 2)
    return None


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
