"""Reads the requests in a batch's input file, which is JSON Lines."""

import io
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.openai.batches import LinePlace
from omnispool.openai.calls import Call, unsupported
from omnispool.openai.chats import parse_large_json, read_chat
from omnispool.openai.transcriptions import read_transcription_line
from omnispool.schemas.batches import MAX_REQUESTS, Endpoint
from omnispool.settings import Settings

MAX_CUSTOM_ID_LENGTH = 512

_MOST_LINES = 10 * MAX_REQUESTS
_SKIPPED_CHARACTERS = 1024 * 1024


class Line(NamedTuple):
    """A non-blank line of the file. `text` is None if the line is too long."""

    number: int
    place: LinePlace
    text: str | None


def _errors_for(encoding: str) -> str:
    """Returns the codec error handler that lets decoded text encode back to the same bytes.

    That keeps byte offsets right, and makes an invalid character fail only its own line.
    """
    return "surrogateescape" if encoding == "utf-8" else "surrogatepass"


def read_lines(file: io.BufferedReader, longest: int) -> Iterator[Line]:
    """Yields the non-blank lines one at a time. `longest` is the limit on a line's characters."""
    try:
        yield from _lines(file, longest)
    except UnicodeError as error:
        message = f"The batch's file is not text, or is cut off ({error}). Save it as UTF-8."
        raise PermanentFault(Code.INVALID_MANIFEST, message) from None


def _lines(file: io.BufferedReader, longest: int) -> Iterator[Line]:
    encoding = _encoding_of(file.peek(4)[:4])
    errors, offset, number = _errors_for(encoding), 0, 0
    text = io.TextIOWrapper(file, encoding, errors, newline="")
    while line := text.readline(longest + 1):
        number, rest, length = number + 1, line, len(line.encode(encoding, errors))
        if number > _MOST_LINES:
            message = f"A batch's file may have {_MOST_LINES} lines, blank ones included."
            raise PermanentFault(Code.INVALID_MANIFEST, message)
        while rest and rest[-1] not in "\r\n":
            rest = text.readline(_SKIPPED_CHARACTERS)
            length += len(rest.encode(encoding, errors))
        if line.lstrip("\ufeff").strip():
            place = LinePlace(offset=offset, length=length, encoding=encoding)
            yield Line(number, place, line if len(line) <= longest else None)
        offset += length


def _encoding_of(head: bytes) -> str:
    """Detects the encoding, choosing a codec that keeps the byte order mark so offsets count it."""
    encoding = json.detect_encoding(head).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-le" if head.startswith(b"\xff") else f"{encoding}-be"
    return encoding


def text_at(place: LinePlace, content: bytes) -> str:
    return content.decode(place.encoding, _errors_for(place.encoding))


def read_request(text: str) -> tuple[str, dict[str, Any]]:
    """Parses a line, and returns its `custom_id` and the whole JSON object."""
    request = parse_large_json(text.lstrip("\ufeff"))
    custom_id = request.get("custom_id") if isinstance(request, dict) else None
    if not isinstance(custom_id, str) or not 0 < len(custom_id) <= MAX_CUSTOM_ID_LENGTH:
        message = f"It needs a `custom_id`: a string of 1 to {MAX_CUSTOM_ID_LENGTH} characters."
        raise Refusal(Code.INVALID_REQUEST, message, param="custom_id")
    return custom_id, request


def read_call(request: dict[str, Any], endpoint: Endpoint, settings: Settings) -> Call:
    """Converts a parsed line into a `Call`, or raises a Refusal."""
    for name, only in (("method", "POST"), ("url", endpoint)):
        if request.get(name, only) != only:
            raise Refusal(Code.INVALID_REQUEST, f"Its `{name}` must be {only}.", param=name)
    body = request.get("body")
    if not isinstance(body, dict):
        raise Refusal(Code.INVALID_REQUEST, "Its `body` must be an object.", param="body")
    body = body | {"priority": body.get("priority") or "low"}
    if endpoint == "/v1/chat/completions":
        call = read_chat(body, settings)
    else:
        is_translation = endpoint == "/v1/audio/translations"
        call = read_transcription_line(body, "translate" if is_translation else "transcribe")
    if call.stream:
        raise unsupported("stream", "cannot be true in a batch.")
    return call
