"""The flags that lay out subtitles."""

from typing import Annotated, Any

import typer

from omnispool.jobs.validation import parse_model
from omnispool.schemas.requests import SubtitleOptions


def subtitle_flags(
    max_line_width: Annotated[
        int | None, typer.Option(help="For srt and vtt, in columns. Default: 42.")
    ] = None,
    max_lines: Annotated[
        int | None, typer.Option(help="For srt and vtt, in a cue. Default: 2.")
    ] = None,
    labels: Annotated[bool | None, typer.Option(help="For srt and vtt: name who speaks.")] = None,
) -> dict[str, Any]:
    """Returns the flags that were given, and refuses a wrong one before any work is done."""
    flags = {"max_line_width": max_line_width, "max_lines": max_lines, "labels": labels}
    return parse_model(SubtitleOptions, flags).model_dump(exclude_unset=True)
