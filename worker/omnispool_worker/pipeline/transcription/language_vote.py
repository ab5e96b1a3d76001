"""Deciding a recording's language from its first voiced windows."""

import asyncio
from collections import defaultdict

from omnispool_worker.families.base import Transcription

VOTING_WINDOWS = 3
# Accents make for confident mistakes, so a window needs much evidence to differ from the rest.
_OWN_LANGUAGE_CONFIDENCE = 0.95
_OWN_LANGUAGE_SECONDS = 8


class LanguageVote:
    """Collects the language that each of the first windows was detected to have."""

    def __init__(self) -> None:
        self.windows_started = 0
        self._weights: defaultdict[str, float] = defaultdict(float)
        self._voters, self._voted = VOTING_WINDOWS, 0
        self._winner: str | None = None
        self._decided = asyncio.Event()

    @property
    def lacks_voters(self) -> bool:
        """Says whether the outcome depends on a window that has not been started yet."""
        return self.windows_started < self._voters

    def close(self, windows: int) -> None:
        """Notes that the recording has no more than this many windows."""
        self._voters = min(self._voters, windows)
        self._count()

    def cast(self, index: int, language: str | None, weight: float) -> None:
        """Counts a window's vote, if it is one of the first."""
        if index < VOTING_WINDOWS:
            self._voted += 1
            if language:
                self._weights[language] += weight
            self._count()

    async def language_for(
        self, index: int, transcription: Transcription, voiced_seconds: float
    ) -> str | None:
        """Votes, and returns this window's language: its own if it is sure, or else the winner."""
        self.cast(index, transcription.language, transcription.language_confidence * voiced_seconds)
        sure = transcription.language_confidence >= _OWN_LANGUAGE_CONFIDENCE
        if sure and voiced_seconds >= _OWN_LANGUAGE_SECONDS:
            return transcription.language
        await self._decided.wait()
        return self._winner or transcription.language

    def _count(self) -> None:
        if self._voted >= self._voters:
            self._winner = max(self._weights, key=self._weights.__getitem__, default=None)
            self._decided.set()
