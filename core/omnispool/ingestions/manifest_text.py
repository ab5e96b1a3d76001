"""A manifest's bytes as lines of text, in whichever encoding it was saved, even if gzipped."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator

from omnispool.errors import Code, PermanentFault
from omnispool.text import decode_text

MAX_LINE_CHARACTERS = 1024 * 1024

_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def text_pieces(file: io.BufferedReader) -> Iterator[str]:
    """Yields the lines of a manifest. A line over MAX_LINE_CHARACTERS comes in several pieces.

    A manifest is never in memory whole, and its first non-ASCII character may come anywhere. So its
    first bytes only decide between UTF-8, UTF-16 and UTF-32, and a line that is not valid UTF-8 is
    read as Windows-1252.
    """
    try:
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = io.BufferedReader(gzip.GzipFile(fileobj=file))
        yield from _pieces(file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        message = f"The manifest is compressed, and is cut off or damaged ({error})."
        raise PermanentFault(Code.INVALID_MANIFEST, message) from None


def numbered_lines(pieces: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Yields each line with its number. A line that is too long is cut off after the limit."""
    for number, line in enumerate(pieces, 1):
        rest = line
        while rest and not rest.endswith("\n"):
            rest = next(pieces, "")
            line += rest if len(line) < MAX_LINE_CHARACTERS else ""
        yield number, line


def _pieces(file: io.BufferedReader) -> Iterator[str]:
    head = file.peek(4096)[:4096]
    if head.startswith(_NOT_TEXT):
        message = "The manifest is a workbook or a ZIP archive. Save it as CSV or JSON Lines."
        raise PermanentFault(Code.INVALID_MANIFEST, message)
    # `json.detect_encoding` needs text that starts with ASCII characters. The first row may not, so
    # detect from the first "://" if there is one.
    first_uri = re.search(rb":\0*/\0*/", head)
    encoding = json.detect_encoding(head[first_uri.start() // 4 * 4 :] if first_uri else head)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    text = io.TextIOWrapper(file, encoding, errors)
    while piece := text.readline(MAX_LINE_CHARACTERS):
        yield decode_text(piece.encode(errors="surrogateescape")).removeprefix("\ufeff")
