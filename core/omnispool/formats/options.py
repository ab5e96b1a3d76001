"""What a format may need beside the result."""

from typing import Any

from pydantic import BaseModel

from omnispool.schemas.requests import SubtitleOptions


class Origin(BaseModel):
    """Says where an ingestion's output came from, since nothing else in its bucket does."""

    source: str
    job: str
    metadata: dict[str, Any]


class RenderOptions(BaseModel):
    """Holds the reader's choices, and what the result does not say of itself."""

    subtitles: SubtitleOptions = SubtitleOptions()
    recording: str = ""  # the input's file name or URI
    origin: Origin | None = None
