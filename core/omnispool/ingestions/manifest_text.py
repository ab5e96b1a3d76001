"""A manifest's bytes as numbered lines, in whichever encoding it was saved."""

import codecs
import io
from collections.abc import Iterator
from itertools import count

from omnispool.errors import Code, PermanentFault

MAX_LINE_CHARACTERS = 1024 * 1024

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")


def _encoding(head: bytes) -> str:
    if head.startswith(_NOT_TEXT):
        message = "The manifest is a workbook or an archive. Save it as CSV or JSON Lines."
        raise PermanentFault(Code.INVALID_MANIFEST, message)
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if head.count(0) > len(head) / 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    return "utf-8-sig"


def numbered_lines(file: io.BufferedReader) -> Iterator[tuple[int, str]]:
    encoding = _encoding(file.peek(1024)[:1024])
    errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
    text = io.TextIOWrapper(file, encoding, errors)
    for number in count(1):
        line = rest = text.readline(MAX_LINE_CHARACTERS)
        if not line:
            return
        while len(rest) == MAX_LINE_CHARACTERS and not rest.endswith("\n"):
            rest = text.readline(MAX_LINE_CHARACTERS)  # the reader refuses it by its length
        if not line.isascii():
            try:
                line.encode()
            except UnicodeEncodeError:  # not UTF-8, so Excel's plain "CSV"
                line = line.encode(errors="surrogateescape").decode("cp1252", "replace")
        yield number, line.removeprefix("\ufeff")
