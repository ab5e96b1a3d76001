"""Claiming the steps whose turn it is, whenever the worker is woken or has room again."""

import threading
from typing import NoReturn

import structlog

from omnispool.errors import Outage
from omnispool.queue.publisher import JobQueue
from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool.store.jobs import leases
from omnispool.store.jobs.leases import Claim
from omnispool.store.jobs.turns import WaitingLine, waiting_lines
from omnispool_worker.slots import JobSlots
from omnispool_worker.step_runner import StepRunner

log = structlog.get_logger()

_TRY_AGAIN_SECONDS = 0.25


class StepClaimer:
    """Makes all of a worker's claims in one thread, so that steps are claimed in batches.

    A Celery message wakes the thread. It then claims more steps whenever running ones end, so a
    backlog needs no further messages.
    """

    def __init__(
        self, worker_id: str, settings: Settings, model: str, slots: JobSlots, runner: StepRunner
    ) -> None:
        self._worker_id, self._settings, self._model = worker_id, settings, model
        self._slots, self._runner = slots, runner
        self._database = Database(settings, connections=1, polling=True)
        self._queue = JobQueue(settings)
        self._has_spare_slot = threading.Event()
        self._claiming = threading.Lock()

    @property
    def work_in_hand(self) -> int:
        """Counts the steps that are held. A claim in progress counts as one more."""
        return self._claiming.locked() + self._slots.steps_held

    def on_message(self) -> None:
        """Runs as the Celery task, and wakes the claiming thread.

        A full worker sends the message on and blocks here, so that other workers get the messages.
        """
        self._runner.may_claim.set()
        if not self._has_spare_slot.is_set():
            self._queue.wake(self._model)
            self._has_spare_slot.wait()

    def run(self) -> NoReturn:
        while True:
            self._runner.may_claim.clear()
            has_looked = False
            try:
                has_looked = self._claim_due_steps()
            except Outage as outage:
                log.warning("waiting out an outage", error=outage)
            except Exception:
                log.exception("claiming failed, and will go on")
            if has_looked and self._slots.has_free_slot:
                self._has_spare_slot.set()
            elif self._has_spare_slot.is_set():
                self._has_spare_slot.clear()
                self._queue.wake(self._model)  # another worker can claim any steps that remain
            # Poll even without a message, so that jobs still run while Redis is down.
            rest = self._settings.republish_seconds if has_looked else _TRY_AGAIN_SECONDS
            self._runner.may_claim.wait(rest)

    def _claim_due_steps(self) -> bool:
        """Starts every step that there is room for. Returns False if claiming is paused."""
        with self._claiming:
            if not self._runner.is_accepting():
                return False
            if self._slots.has_free_slot:
                lines = waiting_lines(self._database, self._model)
                for claim in self._slots.fill(lines, self._claim_first_of):
                    self._runner.start(claim)
        return True

    def _claim_first_of(self, line: WaitingLine, count: int) -> list[Claim]:
        if not self._runner.is_accepting():
            return []
        seconds = self._settings.lease_seconds
        return leases.claim_first_of(self._database, line, count, self._worker_id, seconds)
