"""Running the Celery worker that takes a model's messages."""

import time
from collections.abc import Callable
from typing import NoReturn

import structlog
from kombu.asynchronous import get_event_loop

from omnispool.queue.publisher import TASK_NAME, celery_app, queue_name
from omnispool.settings import Settings

log = structlog.get_logger()

_SOCKET_TIMEOUT_SECONDS = 10
# Celery reads the queue only while a thread is free. With a single thread, it would stop reading
# whenever a message was being handled.
_THREADS = 2
# After a task returns, Celery needs up to this long to count the task's thread as free.
_FREEING_SECONDS = 0.05
_RESTART_SECONDS = 1


def _wake_celery_soon() -> None:
    """Wakes Celery's event loop, which would take a second to notice that a thread is free.

    The wake-up is delayed a little, since the thread counts as free only after its task returns.
    """
    if loop := get_event_loop():
        loop.call_soon(loop.call_later, _FREEING_SECONDS, lambda: None)


def consume(settings: Settings, model: str, on_message: Callable[[], None]) -> NoReturn:
    """Calls `on_message` in a thread for each message. Takes none while all threads are busy."""
    app = celery_app(settings, _SOCKET_TIMEOUT_SECONDS)
    app.conf.update(
        # Reconnect after a channel error, which is how a demoted Redis primary shows itself.
        broker_channel_error_retry=True,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_prefetch_count_reduction=False,
    )

    def claim_steps() -> None:
        on_message()
        _wake_celery_soon()

    app.task(claim_steps, name=TASK_NAME, shared=False)
    app.set_current()
    app.set_default()
    while True:
        # Use the bare controller, not `celery worker`, since we handle signals and draining.
        app.WorkController(
            pool_cls="threads",
            concurrency=_THREADS,
            queues=[queue_name(model)],
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
        # Celery 5.7 stops if Redis goes away between a message's delivery and its acknowledgement.
        log.warning("celery has stopped, and is started again")
        time.sleep(_RESTART_SECONDS)
