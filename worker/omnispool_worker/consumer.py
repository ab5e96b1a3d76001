"""The Celery side: taking job ids from Redis, and only when a slot is free for them."""

from collections.abc import Callable
from typing import Any

from celery import bootsteps
from celery.worker import state
from kombu.transport import redis, virtual

from omnispool.queue import PRIORITY_STEPS, TASK_NAME, celery_app, queue_name
from omnispool.settings import Settings

# Low-priority work may hold this share of a worker's slots; the rest wait for other jobs.
BULK_SHARE = 0.75
_SOCKET_TIMEOUT_SECONDS = 10
_WAKE_SECONDS = 0.05


def _transport(accepting: Callable[[], bool], bulk_slots: int) -> type:
    low = PRIORITY_STEPS["low"]

    class QoS(virtual.QoS):  # type: ignore[misc]
        # Postgres knows what is in flight, so kombu's own record in Redis is left out.
        restore_at_shutdown = False

        def can_consume(self) -> bool:
            return accepting() and super().can_consume()

        def restore_visible(self, *_args: Any, **_kwargs: Any) -> None:
            pass

    class Channel(redis.Channel):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.QoS = QoS

        def _brpop_start(self, *args: Any, **kwargs: Any) -> None:
            taken = list(state.reserved_requests)
            bulk = sum(request.delivery_info["priority"] == low for request in taken)
            steps = PRIORITY_STEPS.values()
            self.priority_steps = [step for step in steps if step != low or bulk < bulk_slots]
            # Short, so that a change in what we accept takes effect soon.
            super()._brpop_start(timeout=1 if bulk < bulk_slots else _WAKE_SECONDS)

    return type("Transport", (redis.Transport,), {"Channel": Channel})


class _Wake(bootsteps.StartStopStep):  # type: ignore[misc]
    """Celery's event loop sleeps for up to a second, and would leave a freed slot idle."""

    requires = ("celery.worker.consumer.tasks:Tasks",)

    def start(self, consumer: Any) -> None:
        self._timer = consumer.timer.call_repeatedly(_WAKE_SECONDS, lambda: None)

    def stop(self, consumer: Any) -> None:
        if timer := getattr(self, "_timer", None):
            timer.cancel()


def consume(
    settings: Settings,
    model: str,
    slots: int,
    accepting: Callable[[], bool],
    run_job: Callable[[str], None],
) -> None:
    """Blocks for as long as Celery runs."""
    app = celery_app(settings, _SOCKET_TIMEOUT_SECONDS)
    del app.conf.broker_transport_options["max_retries"]
    app.conf.update(
        broker_transport=_transport(accepting, max(1, int(slots * BULK_SHARE))),
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_prefetch_count_reduction=False,
    )

    def task(job_id: str) -> None:
        run_job(job_id)

    app.task(task, name=TASK_NAME, shared=False)
    app.steps["consumer"].add(_Wake)
    app.set_current()
    app.set_default()
    # The bare controller, not `celery worker`: signals and draining are ours.
    app.WorkController(
        pool_cls="threads",
        concurrency=slots,
        queues=[queue_name(model)],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
