"""Renders a video's shots as WebVTT chapters, which players show as a menu."""

import html

from omnispool.formats.options import RenderOptions
from omnispool.formats.subtitles.files import timestamp
from omnispool.schemas.results import Result

_LONGEST_TITLE = 100


def to_chapters(result: Result, _options: RenderOptions) -> str:
    """Titles a shot with its first line on screen, or else the first answer about it."""
    answers = reversed((result.answers or {}).values())
    captions = {
        (part.start, part.end): part.text
        for answer in answers
        for part in answer.parts or []
        if part.text and part.parsed is None
    }
    blocks = ["WEBVTT\n\n"]
    for number, shot in enumerate(result.shots or [], 1):
        text = (shot.text or "").partition("\n")[0] or captions.get((shot.start, shot.end), "")
        title = " ".join(text.split())[:_LONGEST_TITLE] or f"Shot {number}"
        if shot.end > shot.start:  # a still picture's shots have no duration
            start, end = (timestamp(round(1000 * time), ".") for time in (shot.start, shot.end))
            blocks.append(f"{number}\n{start} --> {end}\n{html.escape(title, quote=False)}\n\n")
    return "".join(blocks)
