"""A result as a file."""

from omnispool.schemas.results import Result, ResultFormat, Segment
from omnispool.subtitles import to_srt, to_vtt

CONTENT_TYPES: dict[ResultFormat, str] = {
    "json": "application/json",
    "txt": "text/plain; charset=utf-8",
    "srt": "application/x-subrip; charset=utf-8",
    "vtt": "text/vtt; charset=utf-8",
}


def render(result: Result, file_format: ResultFormat) -> bytes:
    if file_format == "json":
        return result.model_dump_json().encode()
    if file_format == "txt":
        return f"{result.text}\n".encode() if result.text else b""
    # An answer to one question has no segments of its own.
    segments = result.segments or [Segment(start=0, end=result.duration, text=result.text)]
    return (to_srt if file_format == "srt" else to_vtt)(segments).encode()
