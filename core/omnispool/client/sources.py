"""The ways in which a caller can give a file."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

from omnispool.errors import Code, Refusal

Content: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]"
Source: TypeAlias = "Content | tuple[str, Content]"


def is_uri(source: object) -> bool:
    """Says whether a source is a URI and not a local file."""
    return isinstance(source, str) and "://" in source


@contextmanager
def opened(source: Source) -> Iterator[tuple[str, IO[bytes]]]:
    """Yields a file's name and its content as a seekable stream, so that a retry can reread it."""
    name, content = source if isinstance(source, tuple) else (_name_of(source), source)
    name = os.fsencode(name).decode(errors="replace")
    if isinstance(content, bytes | bytearray | memoryview):
        yield name, io.BytesIO(content)
    elif isinstance(content, str | os.PathLike):
        with Path(content).open("rb") as file:
            yield name, file
    elif isinstance(content, io.TextIOBase) or not hasattr(content, "read"):
        message = (
            f"A file is a path, bytes or a file opened with 'rb', not {type(content).__name__}."
        )
        raise Refusal(Code.INVALID_REQUEST, message, param="file")
    elif isinstance(content, io.BytesIO | io.BufferedReader) and content.seekable():
        content.seek(0)
        yield name, content
    else:
        # Other streams are copied. A pipe cannot be reread, and httpx takes a file's length from
        # its descriptor, which for a gzip file gives the compressed length.
        with tempfile.TemporaryFile() as copy:
            if getattr(content, "seekable", bool)():
                content.seek(0)
            shutil.copyfileobj(content, copy)
            copy.seek(0)
            yield name, copy


def _name_of(content: Any) -> str:
    path = content if isinstance(content, str | os.PathLike) else getattr(content, "name", None)
    return Path(path).name or "upload" if isinstance(path, str | os.PathLike) else "upload"
