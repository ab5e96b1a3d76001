"""The flags that lay out subtitles."""

from typing import Annotated, Any

import typer

from omnispool.jobs.validation import parse_model
from omnispool.schemas.requests import SubtitleOptions

MaxLineWidth = Annotated[int | None, typer.Option(help="For srt and vtt, in columns. Default: 42.")]
MaxLines = Annotated[int | None, typer.Option(help="For srt and vtt, in a cue. Default: 2.")]
Labels = Annotated[bool | None, typer.Option(help="For srt and vtt: name who speaks.")]


def subtitle_fields(
    max_line_width: int | None, max_lines: int | None, labels: bool | None
) -> dict[str, Any]:
    """Returns the flags that were given, and refuses a wrong one before any work is done."""
    flags = {"max_line_width": max_line_width, "max_lines": max_lines, "labels": labels}
    fields = {name: value for name, value in flags.items() if value is not None}
    parse_model(SubtitleOptions, fields)
    return fields
