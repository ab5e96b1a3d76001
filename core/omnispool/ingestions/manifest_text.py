"""A manifest's bytes as numbered lines, in whichever encoding it was saved."""

import io
import json
import re
from collections.abc import Iterator
from itertools import count

from omnispool.errors import Code, PermanentFault
from omnispool.text import decode_text

MAX_LINE_CHARACTERS = 1024 * 1024

_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")


def numbered_lines(file: io.BufferedReader) -> Iterator[tuple[int, str]]:
    """Yields each line with its number. A line that is too long is cut off at the limit.

    A manifest is never in memory whole, and its first accent may come anywhere. So its head only
    tells where lines end, and each line is decoded by itself.
    """
    head = file.peek(4096)[:4096]
    if head.startswith(_NOT_TEXT):
        message = "The manifest is a workbook or an archive. Save it as CSV or JSON Lines."
        raise PermanentFault(Code.INVALID_MANIFEST, message)
    # The library wants to start at an ASCII character. A title may not be one, but a URI is.
    first_uri = re.search(rb":\0*/\0*/", head)
    encoding = json.detect_encoding(head[first_uri.start() // 4 * 4 :] if first_uri else head)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    text = io.TextIOWrapper(file, encoding, errors)
    for number in count(1):
        line = rest = text.readline(MAX_LINE_CHARACTERS)
        if not line:
            return
        while len(rest) == MAX_LINE_CHARACTERS and not rest.endswith("\n"):
            rest = text.readline(MAX_LINE_CHARACTERS)  # the reader refuses it by its length
        yield number, decode_text(line.encode(errors="surrogateescape")).removeprefix("\ufeff")
