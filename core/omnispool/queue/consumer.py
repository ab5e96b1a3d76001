"""The Celery side: taking messages from Redis, and only when there is room for their jobs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from celery import bootsteps
from celery.concurrency import thread
from celery.worker import state
from kombu.transport import virtual

from omnispool.queue.publisher import PRIORITY_STEPS, TASK_NAME, celery_app, queue_name
from omnispool.schemas.requests import Priority
from omnispool.settings import Settings

_PRIORITY_OF_STEP = {step: priority for priority, step in PRIORITY_STEPS.items()}
_SOCKET_TIMEOUT_SECONDS = 10
_SHORT_POP_SECONDS, _LONG_POP_SECONDS = 0.05, 5
_ALARM_SECONDS = 0.25


class Capacity(Protocol):
    """Says how many jobs a worker can hold, and of which priorities it has room for one more."""

    count: int
    downloads: int

    def open_priorities(self, messages_taken: Counter[Priority]) -> list[Priority]:
        """Returns the priorities of which another message may be taken, beside these."""


def _priority_of(request: Any) -> Priority:
    return _PRIORITY_OF_STEP[request.delivery_info["priority"] or 0]


@dataclass
class _Room:
    """Holds the priorities that may be taken. Counting costs, so it is done once for each sleep."""

    accepting: Callable[[], bool]
    slots: Capacity
    open_steps: list[int] = field(default_factory=list)
    hub: Any = None  # Celery's event loop, while it is connected

    def wake(self) -> None:
        """Ends the loop's sleep, from any thread."""
        if hub := self.hub:
            hub.call_soon(lambda: None)

    def update(self) -> None:
        # A dict is copied in one step. `reserved_requests` would change under the copying.
        taken = Counter(map(_priority_of, list(state.requests.values())))
        priorities = self.slots.open_priorities(taken) if self.accepting() else []
        self.open_steps = [PRIORITY_STEPS[priority] for priority in priorities]


def _transport(room: _Room, publishers: type[Any]) -> type:
    class QoS(virtual.QoS):  # type: ignore[misc]
        # Postgres knows what is in flight, so kombu's own record in Redis is left out.
        restore_at_shutdown = False

        def can_consume(self) -> bool:
            # A message that has been asked for is always read, and put back if it is not wanted.
            return bool(room.open_steps or self.channel._in_poll) and super().can_consume()

        def restore_visible(self, *_args: Any, **_kwargs: Any) -> None:
            pass

    class PriorityChannel(publishers.Channel):  # type: ignore[misc, name-defined]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.QoS = QoS

        def _brpop_start(self, *args: Any, **kwargs: Any) -> None:
            steps = room.open_steps
            if steps:
                self.priority_steps = steps
                # Short while a priority is left out, so that its opening takes effect soon.
                all_open = len(steps) == len(PRIORITY_STEPS)
                super()._brpop_start(timeout=_LONG_POP_SECONDS if all_open else _SHORT_POP_SECONDS)

    class Transport(publishers):  # type: ignore[misc]
        Channel = PriorityChannel

        def register_with_event_loop(self, connection: Any, loop: Any) -> None:
            super().register_with_event_loop(connection, loop)
            # It would wake the process every second, for queues that expire. Ours do not.
            self.cycle._binding_expiry_tref.cancel()

    return Transport


def _pool(room: _Room) -> type:
    class Pool(thread.TaskPool):  # type: ignore[misc]
        """Celery's event loop sleeps for seconds, and would leave a freed slot idle."""

        def on_apply(self, *args: Any, **kwargs: Any) -> Any:
            result = super().on_apply(*args, **kwargs)
            # Not from the task itself, whose request is counted until after it returns.
            result.f.add_done_callback(lambda _future: room.wake())
            return result

    return Pool


def _counting(room: _Room) -> type:
    class Count(bootsteps.StartStopStep):  # type: ignore[misc]
        """Counts the room before each sleep. An alarm notices room that no job's end has made."""

        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, consumer: Any) -> None:
            room.hub, self._alarm_is_set = consumer.hub, False
            self._before_each_sleep()

        def stop(self, consumer: Any) -> None:
            room.hub = None

        def _before_each_sleep(self) -> None:
            if room.hub:
                room.hub.call_soon(self._before_each_sleep)
                self._count()

        def _count(self) -> None:
            room.update()
            if room.hub and not (room.open_steps or self._alarm_is_set):
                self._alarm_is_set = True
                room.hub.call_later(_ALARM_SECONDS, self._on_alarm)

        def _on_alarm(self) -> None:
            self._alarm_is_set = False
            self._count()

    return Count


def consume(
    settings: Settings,
    model: str,
    slots: Capacity,
    accepting: Callable[[], bool],
    start_job: Callable[[str, Priority], None],
) -> None:
    """Calls `start_job` in a thread for each message, and blocks for as long as Celery runs."""
    room = _Room(accepting, slots)
    app = celery_app(settings, _SOCKET_TIMEOUT_SECONDS)
    del app.conf.broker_transport_options["max_retries"]
    app.conf.update(
        broker_transport=_transport(room, app.conf.broker_transport),
        broker_channel_error_retry=True,  # a primary that is demoted ends a wait with one
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_enable_prefetch_count_reduction=False,
    )

    def task(bound: Any, job_id: str) -> None:
        start_job(job_id, _priority_of(bound.request))

    app.task(task, name=TASK_NAME, shared=False, bind=True)
    app.steps["consumer"].add(_counting(room))
    app.set_current()
    app.set_default()
    # The bare controller, not `celery worker`: signals and draining are ours.
    app.WorkController(
        pool_cls=_pool(room),
        concurrency=slots.count + slots.downloads,
        queues=[queue_name(model)],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
