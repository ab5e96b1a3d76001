"""Writes cues as SubRip and WebVTT files."""

import html

from omnispool.formats.options import RenderOptions
from omnispool.formats.subtitles.cues import Cue, Part, make_cues
from omnispool.schemas.results import Result, Segment


def timestamp(milliseconds: int, separator: str) -> str:
    seconds, fraction = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{separator}{fraction:03}"


def _timing(cue: Cue, separator: str) -> str:
    return f"{timestamp(cue.start_ms, separator)} --> {timestamp(cue.end_ms, separator)}"


# SubRip has no escapes, so characters that players read as markup are swapped for look-alikes.
_SRT_LOOK_ALIKES = str.maketrans({"<": "‹", ">": "›"})


def _srt_text(line: str) -> str:
    return line.translate(_SRT_LOOK_ALIKES).replace("{\\", "{∖")


def _vtt_text(part: Part, labels: bool) -> str:
    text = html.escape("\n".join(part.marked_lines), quote=False)
    if labels and part.speaker:
        return f"<v {html.escape(part.speaker, quote=False)}>{text}</v>"
    return text


def _segments_of(result: Result) -> list[Segment]:
    # The result of an `ask` job may have no segments. Its text then spans the whole duration.
    start = (result.inputs[0].start or 0) if result.inputs else 0
    segments = result.segments or [
        Segment(start=start, end=start + result.duration, text=result.text)
    ]
    return [segment for segment in segments if segment.text and not segment.unspoken]


def to_srt(result: Result, options: RenderOptions) -> str:
    blocks = []
    cues = make_cues(_segments_of(result), options.subtitles, result.language)
    for number, cue in enumerate(cues, 1):
        texts = [_srt_text(line) for part in cue.parts for line in part.marked_lines]
        lines = [str(number), _timing(cue, ","), *texts]
        blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)


def to_vtt(result: Result, options: RenderOptions) -> str:
    """Returns the result as WebVTT, with speakers in voice tags."""
    blocks = ["WEBVTT\n\n"]
    cues = make_cues(_segments_of(result), options.subtitles, result.language, has_voice_tags=True)
    for cue in cues:
        texts = [_vtt_text(part, options.subtitles.labels) for part in cue.parts]
        blocks.append("\n".join([_timing(cue, "."), *texts]) + "\n\n")
    return "".join(blocks)
