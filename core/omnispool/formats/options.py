"""Options for rendering a result as a file."""

from typing import Any

from pydantic import BaseModel

from omnispool.schemas.requests import SubtitleOptions


class Origin(BaseModel):
    """Identifies the source and job of an ingestion's output. It is added to the JSON format."""

    source: str
    job: str
    metadata: dict[str, Any]


class RenderOptions(BaseModel):
    """The user's choices for rendering, and facts that the result itself does not hold."""

    subtitles: SubtitleOptions = SubtitleOptions()
    recording: str = ""  # the input's file name or URI
    origin: Origin | None = None
