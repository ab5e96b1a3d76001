"""What owners have used, for billing."""

from datetime import date

from pydantic import BaseModel, Field


class UsageRow(BaseModel):
    """Sums up what one model did for one owner on one day."""

    day: date = Field(description="In UTC.")
    owner: str
    model: str
    jobs: int
    media_seconds: float
    prompt_tokens: int
    completion_tokens: int


class UsageList(BaseModel):
    """Holds one page of the rows of a period, by day, owner and model."""

    data: list[UsageRow]
    has_more: bool
    last_id: str | None
