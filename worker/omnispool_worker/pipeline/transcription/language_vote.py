"""Deciding a recording's main language from its first voiced windows."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

VOTING_WINDOWS = 3


class LanguageVote:
    """Collects how likely each language is in each of the first windows."""

    def __init__(self, agree: Callable[[str | None], Awaitable[str | None]]) -> None:
        """`agree` takes this vote's winner, and returns the language that the whole job uses.

        The stretches of a split recording vote separately, and the first proposal holds for all.
        """
        self.windows_started = 0
        self._agree = agree
        self._agreeing = asyncio.Lock()
        self._agreed: str | None = None
        self._awaited = asyncio.Event()
        self._weights: defaultdict[str, float] = defaultdict(float)
        self._voters, self._voted = VOTING_WINDOWS, 0
        self._decided = asyncio.Event()

    @property
    def lacks_voters(self) -> bool:
        """Says whether the outcome depends on a window that has not been started yet."""
        return self.windows_started < self._voters

    def close(self, windows: int) -> None:
        """Notes that the recording has no more than this many windows."""
        self._voters = min(self._voters, windows)
        self._count()

    def cast(self, index: int, probabilities: dict[str, float], voiced_seconds: float) -> None:
        """Counts a window's vote, if it is one of the first."""
        if index < VOTING_WINDOWS:
            self._voted += 1
            for language, probability in probabilities.items():
                self._weights[language] += probability * voiced_seconds
            self._count()

    async def winner(self) -> str | None:
        """Waits for the vote's outcome, which is None if no voter detected a language."""
        self._awaited.set()
        await self._decided.wait()
        async with self._agreeing:
            own = max(sorted(self._weights), key=self._weights.__getitem__, default=None)
            # Propose the winner for the whole job only if enough windows voted to make it reliable.
            proposal = own if self._voters == VOTING_WINDOWS else None
            self._agreed = self._agreed or await self._agree(proposal) or own
        return self._agreed

    async def until_awaited_or(self, window: asyncio.Task[Any]) -> None:
        """Waits until a window's task ends, or until any window waits for the vote's outcome."""
        window.add_done_callback(lambda _: self._awaited.set())
        await self._awaited.wait()

    def _count(self) -> None:
        if self._voted >= self._voters:
            self._decided.set()
