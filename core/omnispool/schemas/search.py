"""The hits of a search of transcripts."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from omnispool.schemas.replies import MAY_GROW
from omnispool.schemas.results import Notice
from omnispool.text import path_in_folder

HitKind = Literal["speech", "screen", "picture"]
SearchBy = Literal["words", "meaning", "picture"]


class SearchHit(BaseModel):
    """Holds the segment or shot in which something was found, or those that a phrase spans."""

    job: str = Field(description="The job's id.")
    uri: str
    filename: str | None = Field(None, description="The name that an upload came with.")
    start: float
    end: float
    text: str
    kind: Annotated[HitKind, MAY_GROW] = "speech"
    shot: int | None = Field(
        None, description="The index of the shot that is on screen, if it has a keyframe."
    )
    score: float | None = Field(
        None, description="By meaning or picture: the cosine of the two vectors. Higher is better."
    )

    @property
    def label(self) -> str:
        """Gives the name by which the user knows the file."""
        return self.filename or path_in_folder(self.uri) or self.uri


class SearchPage(BaseModel):
    """Holds one page of hits: by words the newest job's first, and otherwise the best."""

    data: list[SearchHit]
    has_more: bool = Field(description="The search goes on, even if this page is short or empty.")
    last_id: str | None = Field(description="Give it as `after` for the next page.")
    warnings: list[Notice] = Field([], description="Says if the index is not complete yet.")
