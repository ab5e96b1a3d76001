"""The table of output formats, and functions that render a result in one of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from omnispool.errors import Code, Refusal
from omnispool.formats.chapters import to_chapters
from omnispool.formats.documents import to_docx, to_markdown
from omnispool.formats.options import RenderOptions
from omnispool.formats.rttm import to_rttm
from omnispool.formats.subtitles.files import to_srt, to_vtt
from omnispool.runtime.limited_processes import Limits, call_in_limited_process
from omnispool.schemas.requests import JobOptions
from omnispool.schemas.results import Result

# These limits are far above what the longest recording needs.
_RENDERING_LIMITS = Limits(cpu_seconds=300, memory_bytes=4 * 1024**3)


@dataclass(frozen=True)
class OutputFormat:
    """How to render a result as one kind of file. Its key in `FORMATS` is the file extension."""

    content_type: str
    render: Callable[[Result, RenderOptions], str | bytes]
    is_subtitles: bool = False
    needs: str | None = None  # the job option that produces the data which this format shows

    def suits(self, job: JobOptions) -> bool:
        return {None: True, "speakers": job.has_speakers, "shots": job.has_shots}[self.needs]


def _to_json(result: Result, options: RenderOptions) -> str:
    if options.origin:
        result = result.model_copy(update=dict(options.origin))
    return result.model_dump_json()


def _to_text(result: Result, _options: RenderOptions) -> str:
    return f"{result.text}\n" if result.text else ""


_WORD_DOCUMENT = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_ADVICE = {
    "speakers": "tells who spoke, so the job needs `speakers` or `channels: split`",
    "shots": "lists a video's shots, so the job needs `shots`",
}
FORMATS = {
    "json": OutputFormat("application/json", _to_json),
    "txt": OutputFormat("text/plain; charset=utf-8", _to_text),
    "srt": OutputFormat("application/x-subrip; charset=utf-8", to_srt, is_subtitles=True),
    "vtt": OutputFormat("text/vtt; charset=utf-8", to_vtt, is_subtitles=True),
    "md": OutputFormat("text/markdown; charset=utf-8", to_markdown),
    "docx": OutputFormat(_WORD_DOCUMENT, to_docx),
    "rttm": OutputFormat("text/plain; charset=utf-8", to_rttm, needs="speakers"),
    "chapters.vtt": OutputFormat("text/vtt; charset=utf-8", to_chapters, needs="shots"),
}

# The type of a parameter that names a format. FastAPI and Typer check it and list its choices.
if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[tuple(FORMATS)]


def find_format(name: str, param: str = "format") -> OutputFormat:
    """Returns the named format, or raises a Refusal that lists the valid names."""
    if name not in FORMATS:
        message = f"There is no format {name[:50]!r}. The formats are: {', '.join(FORMATS)}."
        raise Refusal(Code.INVALID_REQUEST, message, param=param)
    return FORMATS[name]


def formats_for(job: JobOptions) -> list[str]:
    return [name for name, entry in FORMATS.items() if entry.suits(job)]


def check_format_suits(name: str, job: JobOptions, param: str = "format") -> None:
    """Refuses an unknown format, or one that needs an option which the job lacks."""
    entry = find_format(name, param)
    if entry.needs and not entry.suits(job):
        raise Refusal(Code.INVALID_REQUEST, f"`{name}` {_ADVICE[entry.needs]}.", param=param)


def render(result: Result, file_format: str, options: RenderOptions | None = None) -> bytes:
    """Returns the result as the content of a file. Text is in UTF-8."""
    content = find_format(file_format).render(result, options or RenderOptions())
    return content if isinstance(content, bytes) else content.encode()


def render_stored(result_json: str, file_format: str, options_json: str) -> bytes:
    options = RenderOptions.model_validate_json(options_json)
    return render(Result.model_validate_json(result_json), file_format, options)


def render_in_limited_process(
    renderer: Callable[..., bytes], result_json: str, *arguments: Any
) -> bytes:
    """Renders a large result in a limited process, so that it does not hold this one's GIL."""
    return call_in_limited_process(_RENDERING_LIMITS, renderer, result_json, *arguments)
