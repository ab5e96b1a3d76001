"""Waking workers for due steps that have no message in Redis."""

from omnispool.queue.publisher import JobQueue
from omnispool.store.database import Database
from omnispool.store.jobs.turns import models_with_due_steps
from omnispool_scheduler.metrics import REPUBLISHED


def wake_workers(database: Database, queue: JobQueue) -> None:
    """Sends a message for each model that has due steps and an empty queue.

    This starts the jobs of ingestions, the steps whose backoff has ended, and any work whose
    message Redis has lost.
    """
    # Ping Redis, so that an outage shows in the metrics even when there is nothing to send.
    queue.ping()
    for model in models_with_due_steps(database):
        if queue.wake(model):
            REPUBLISHED.inc()
