"""Who spoke when, in NIST's Rich Transcription Time Marked format."""

from pathlib import PurePosixPath

from omnispool.formats.options import RenderOptions
from omnispool.schemas.results import Result, Turn
from omnispool.storage.uris import without_secrets


def to_rttm(result: Result, options: RenderOptions) -> str:
    """Returns a line for each turn. Split channels without names are called by their numbers."""
    turns = result.turns or [
        Turn(start=segment.start, end=segment.end, speaker=segment.label)
        for segment in result.segments
        if segment.label
    ]
    # Scoring tools match a file with its reference by this name.
    name = PurePosixPath(without_secrets(options.recording).partition("?")[0]).stem
    recording = _field(name) or "recording"
    return "".join(
        f"SPEAKER {recording} 1 {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> "
        f"{_field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )


def _field(text: str) -> str:
    """Fields are parted by spaces, and there are no quotes."""
    return "_".join(text.split())
