"""Handing each window's first draft to the window after it."""

import asyncio

from pydantic import BaseModel


class PreviousText(BaseModel):
    """Holds a window's first draft, as the model wrote it."""

    token_ids: list[int]
    language: str | None


class Handover:
    """Holds what one window leaves for the next of its channel, once that is known."""

    def __init__(self) -> None:
        self._text: PreviousText | None = None
        self._is_known = asyncio.Event()

    def give(self, text: PreviousText | None) -> None:
        """Leaves this text, or says that there is none to go by."""
        self._text = text
        self._is_known.set()

    async def take(self) -> PreviousText | None:
        """Waits for it."""
        await self._is_known.wait()
        return self._text
