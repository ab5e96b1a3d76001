"""A correction to a transcript."""

from pydantic import BaseModel, ConfigDict, Field

from omnispool.schemas.requests import MAX_SPEAKERS, MAX_TIME_SECONDS, Replacements
from omnispool.schemas.voices import VoiceName


class SegmentChange(BaseModel):
    """Says what is new in one segment. What is left out stays."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    index: int = Field(ge=0, description="In `result.segments`. No correction changes it.")
    text: str | None = Field(None, max_length=10_000)
    speaker: VoiceName | None = None
    start: float | None = Field(None, ge=0, le=MAX_TIME_SECONDS)
    end: float | None = Field(None, ge=0, le=MAX_TIME_SECONDS)


class Correction(BaseModel):
    """Holds changes, which are made in the order of these fields."""

    model_config = ConfigDict(extra="forbid")

    version: int = Field(ge=1, lt=2**31, description="The `result.version` that was read.")
    segments: list[SegmentChange] = Field([], max_length=20_000)
    speakers: dict[VoiceName, VoiceName] = Field(
        {}, max_length=MAX_SPEAKERS, description="Old names to new. Equal new names are merged."
    )
    replacements: Replacements = Field({}, description="Words to replace in every segment.")
