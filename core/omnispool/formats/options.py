"""What a format may need beside the result."""

from pydantic import BaseModel

from omnispool.schemas.requests import SubtitleOptions


class RenderOptions(BaseModel):
    """Holds the reader's choices, and what the result does not say of itself."""

    subtitles: SubtitleOptions = SubtitleOptions()
    recording: str = ""  # the input's file name or URI
