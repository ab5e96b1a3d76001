"""The loop that checks a window's transcript, and retries or warns as the table of rules says."""

from collections import deque

import structlog

from omnispool.schemas.results import Notice, WarningCode
from omnispool_worker.pipeline.transcription.checks import find_problems
from omnispool_worker.pipeline.transcription.fallbacks import RULES, UNCHECKED, Retry, Rule
from omnispool_worker.pipeline.transcription.findings import Criteria, Finding, Problem
from omnispool_worker.pipeline.transcription.recognizer import Passage, Recognition, Recognizer
from omnispool_worker.pipeline.transcription.request_budget import BudgetSpent, RequestBudget

log = structlog.get_logger()


class WindowTranscriber:
    """Gets all the words of one window, though the model may skip, loop, translate or invent.

    Problems are retried one at a time, larger ranges of sound first. So the limited retries are
    spent in a repeatable order, and one bad range cannot use them all before the others get one.
    """

    def __init__(self, recognizer: Recognizer, criteria: Criteria) -> None:
        self.passages: list[Passage] = []  # the accepted passages, in no particular order
        self.warnings: list[Notice] = []
        self.recognitions: list[Recognition] = []  # every transcript checked, even if replaced
        self._criteria = criteria
        self._budget = RequestBudget(recognizer, criteria.thresholds.max_retry_requests)
        self._tried: set[tuple[Problem, int, int]] = set()

    async def run(self, first: Recognition) -> None:
        """Checks the window's first transcript, and each one that comes to replace a part of it."""
        pending = deque([(first, 0)])
        while pending:
            recognition, depth = pending.popleft()
            self.recognitions.append(recognition)
            for better in await self._settle(recognition, depth):
                is_narrower = len(better.window) < len(recognition.window)
                pending.append((better, depth + is_narrower))

    async def _settle(self, recognition: Recognition, depth: int) -> list[Recognition]:
        """Checks a transcript, keeps its good passages, and returns retries of the rest."""
        kept, warnings, replacements = recognition.passages, [], []
        removed_frames: set[int] = set()
        for finding in find_problems(recognition, self._criteria):
            block, rule = finding.block, RULES[finding.problem]
            if not removed_frames.isdisjoint(block.window.sources):
                continue
            try:
                retry = Retry(finding, recognition, depth, self._criteria, self._budget)
                better = await self._try_fallbacks(rule, retry)
            except BudgetSpent:
                log.info("no retries left", **self._log_fields(finding))
                better, rule = [], rule if rule.warning else UNCHECKED
            if better and len(block.window) == len(recognition.window):
                return better  # the warnings so far were about text that is now gone
            if not better and rule.warning:
                warnings.append(_warning(rule.warning, rule.message, finding))
            if better or rule.drops_words:
                kept = [passage for passage in kept if passage not in block.passages]
                removed_frames.update(block.window.sources)
            replacements += better
        self.passages += kept
        self.warnings += warnings
        return replacements

    async def _try_fallbacks(self, rule: Rule, retry: Retry) -> list[Recognition]:
        """Returns the transcripts of the first fallback that gives any.

        Returns [] if the same problem has already been retried on the same range of sound.
        """
        finding, window = retry.finding, retry.finding.block.window
        key = (finding.problem, int(window.sources[0]), len(window))
        if key in self._tried:
            return []
        for fallback in rule.fallbacks:
            spent = self._budget.spent
            better = await fallback(retry)
            if self._budget.spent > spent:
                self._tried.add(key)
                fields = self._log_fields(finding)
                log.info("retried", fallback=fallback.__name__, kept=bool(better), **fields)
            if better:
                return better
        return []

    def _log_fields(self, finding: Finding) -> dict[str, object]:
        """Describes a finding without any of its text, which belongs to the user."""
        start, end = finding.block.window.bounds
        spent = self._budget.spent
        return {"problem": finding.problem.value, "start": start, "end": end, "requests": spent}


def _warning(code: WarningCode, template: str, finding: Finding) -> Notice:
    start, end = finding.window.bounds
    message = f"The sound from {start:.1f} s to {end:.1f} s {template.format(**finding.details)}."
    return Notice(code=code, message=message, start=start, end=end)
