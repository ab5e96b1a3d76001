"""Limiting how often the model is asked again about one window."""

from omnispool_worker.media.audio.windows import Window
from omnispool_worker.pipeline.attempt import all_of
from omnispool_worker.pipeline.transcription.recognizer import Options, Recognition, Recognizer


class BudgetSpent(Exception):
    """A retry needs more requests, or a narrower range, than its window is allowed."""


class RequestBudget:
    """Runs a group of requests concurrently, or raises BudgetSpent if it would pass the limit."""

    def __init__(self, recognizer: Recognizer, max_requests: int) -> None:
        self.spent = 0
        self._recognizer, self._max_requests = recognizer, max_requests

    async def recognize(self, requests: list[tuple[Window, Options]]) -> list[Recognition]:
        self._spend(len(requests))
        return await all_of([self._recognizer.recognize(*request) for request in requests])

    async def detect_languages(self, windows: list[Window]) -> list[Recognition]:
        self._spend(len(windows))
        return await all_of([self._recognizer.detect_language(window) for window in windows])

    def _spend(self, requests: int) -> None:
        if self.spent + requests > self._max_requests:
            raise BudgetSpent
        self.spent += requests
