"""Handing each window's first draft to the windows after it."""

import asyncio
from collections.abc import Sequence

from pydantic import BaseModel

# Three windows of speech about fill Whisper's prompt.
WINDOWS_OF_CONTEXT = 3


class PreviousText(BaseModel):
    """Holds a window's first draft, as the model wrote it."""

    token_ids: list[int]
    language: str | None


class Handover:
    """Holds what one window leaves for the next ones of its channel, once that is known."""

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


async def tokens_before(handovers: Sequence[Handover], language: str | None) -> list[int]:
    """Returns the latest windows' output in order, back to one with none in this language."""
    tokens: list[int] = []
    for handover in reversed(handovers):
        text = await handover.take()
        if text is None or text.language != language:
            break
        tokens = text.token_ids + tokens
    return tokens
