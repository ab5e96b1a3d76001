"""An owner's known voices."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

VoiceName = Annotated[str, Field(min_length=1, max_length=100)]


class VoiceRequest(BaseModel):
    """Asks to enrol a speaker of a finished job. A form gives `name` and a `file` instead."""

    model_config = ConfigDict(extra="forbid")

    name: VoiceName
    job: str | None = Field(None, max_length=100)
    speaker: VoiceName | None = Field(None, description="As the job's latest version names them.")


class Voice(BaseModel):
    """Represents a person whom `identify` can name. Its vectors are never given out."""

    id: str
    name: str
    seconds: float = Field(description="Of speech, from all that was enrolled under this name.")
    model: str = Field(description="The helper model that made its vectors.")
    created_at: datetime


class VoiceList(BaseModel):
    """Holds all of an owner's voices, by name."""

    data: list[Voice]
