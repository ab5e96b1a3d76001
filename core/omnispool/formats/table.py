"""A result as a file."""

from collections.abc import Callable
from typing import Any

from omnispool.formats.subtitles import to_srt, to_vtt
from omnispool.runtime.helpers import Limits, call_in_helper
from omnispool.schemas.results import Result, ResultFormat, Segment

CONTENT_TYPES: dict[ResultFormat, str] = {
    "json": "application/json",
    "txt": "text/plain; charset=utf-8",
    "srt": "application/x-subrip; charset=utf-8",
    "vtt": "text/vtt; charset=utf-8",
}
# Far above what the longest recording needs.
_RENDERING_LIMITS = Limits(cpu_seconds=300, memory_bytes=4 * 1024**3)


def render(result: Result, file_format: ResultFormat) -> bytes:
    if file_format == "json":
        return result.model_dump_json().encode()
    if file_format == "txt":
        return f"{result.text}\n".encode() if result.text else b""
    # An answer to one question has no segments of its own.
    segments = result.segments or [Segment(start=0, end=result.duration, text=result.text)]
    return (to_srt if file_format == "srt" else to_vtt)(segments).encode()


def render_stored(result_json: str, file_format: ResultFormat) -> bytes:
    return render(Result.model_validate_json(result_json), file_format)


def render_in_helper(renderer: Callable[..., bytes], result_json: str, *arguments: Any) -> bytes:
    """For a large result, which would hold the interpreter's lock for seconds. Blocks."""
    return call_in_helper(_RENDERING_LIMITS, renderer, result_json, *arguments)
