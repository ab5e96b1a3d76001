"""Renders who spoke when as RTTM, NIST's Rich Transcription Time Marked format."""

from pathlib import PurePosixPath
from urllib.parse import urlsplit

from omnispool.formats.options import RenderOptions
from omnispool.schemas.results import Result, Turn


def to_rttm(result: Result, options: RenderOptions) -> str:
    """Returns a line for each speaker turn. A channel without a name is labelled by its number."""
    turns = result.turns or [
        Turn(start=segment.start, end=segment.end, speaker=segment.label)
        for segment in result.segments
        if segment.label
    ]
    # Scoring tools match a file with its reference by the recording's name.
    is_url = options.recording.lower().startswith(("http://", "https://"))
    name = PurePosixPath(urlsplit(options.recording).path if is_url else options.recording).stem
    recording = _field(name) or "recording"
    return "".join(
        f"SPEAKER {recording} 1 {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> "
        f"{_field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )


def _field(text: str) -> str:
    """Replaces white space, since RTTM separates fields with spaces and has no quoting."""
    return "_".join(text.split())
