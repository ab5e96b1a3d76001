"""Who spoke when, in NIST's Rich Transcription Time Marked format."""

from pathlib import PurePosixPath
from urllib.parse import urlsplit

from omnispool.formats.options import RenderOptions
from omnispool.schemas.results import Result, Turn


def to_rttm(result: Result, options: RenderOptions) -> str:
    """Returns a line for each turn. Split channels without names are called by their numbers."""
    turns = result.turns or [
        Turn(start=segment.start, end=segment.end, speaker=segment.label)
        for segment in result.segments
        if segment.label
    ]
    # Scoring tools match a file with its reference by this name.
    is_url = options.recording.lower().startswith(("http://", "https://"))
    name = PurePosixPath(urlsplit(options.recording).path if is_url else options.recording).stem
    recording = _field(name) or "recording"
    return "".join(
        f"SPEAKER {recording} 1 {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> "
        f"{_field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )


def _field(text: str) -> str:
    """Fields are parted by spaces, and there are no quotes."""
    return "_".join(text.split())
