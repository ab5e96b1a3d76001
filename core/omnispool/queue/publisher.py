"""One message in Redis for each job that can start. The scheduler makes up for any that is lost.

A message names a job, but the worker that takes it starts whichever job's turn it is in that lane.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import redis
import structlog
from celery import Celery
from kombu.exceptions import KombuError
from kombu.transport.redis import Transport

from omnispool.errors import Outage
from omnispool.queue.redis_connections import address_for_logs, channel_class, redis_client
from omnispool.schemas.requests import Priority
from omnispool.settings import Settings

log = structlog.get_logger()

TASK_NAME = "omnispool.run_job"
# On Redis, Celery serves the lowest number first and keeps a list for each of 0, 3, 6 and 9.
PRIORITY_STEPS: dict[Priority, int] = {"high": 0, "normal": 3, "low": 6}

_TIMEOUT_SECONDS = 1
_REST_AFTER_FAILURE_SECONDS = 2


@dataclass(frozen=True)
class Lane:
    """Represents one Redis list, for the jobs of one model at one priority."""

    model: str
    priority: Priority

    @property
    def redis_key(self) -> str:
        """Gives the list's key, as kombu derives it."""
        step = PRIORITY_STEPS[self.priority]
        return f"{queue_name(self.model)}:{step}" if step else queue_name(self.model)


@dataclass(frozen=True)
class Ticket:
    """Represents the message that is sent to Redis for one queued job."""

    job_id: str
    lane: Lane


def queue_name(model: str) -> str:
    """Returns the Celery queue that a model's workers read."""
    return f"omnispool.{model}"


def celery_app(settings: Settings, socket_timeout: float) -> Celery:
    """Returns a Celery application that keeps no results and retries nothing by itself."""
    # Celery would put these, which are meant for some other program, before our settings.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("omnispool", set_as_current=False)
    app.conf.update(
        broker_url=address_for_logs(settings),
        broker_transport=type("Transport", (Transport,), {"Channel": channel_class(settings)}),
        broker_transport_options={
            "sep": ":",
            "socket_timeout": socket_timeout,
            "socket_connect_timeout": socket_timeout,
            "socket_keepalive": True,
            "max_retries": 0,
        },
        broker_pool_limit=64,
        task_ignore_result=True,
        task_publish_retry=False,
    )
    return app


class JobQueue:
    """Publishes messages to Redis, and counts those that wait."""

    def __init__(self, settings: Settings) -> None:
        self._celery = celery_app(settings, _TIMEOUT_SECONDS)
        self._redis = redis_client(settings, _TIMEOUT_SECONDS)
        self._resting_until = 0.0

    def publish(self, tickets: list[Ticket]) -> list[Ticket]:
        """Sends the tickets in order, and returns those that may not have arrived."""
        if time.monotonic() < self._resting_until:
            return tickets
        for sent, ticket in enumerate(tickets):
            try:
                self._celery.send_task(
                    TASK_NAME,
                    args=[ticket.job_id],
                    queue=queue_name(ticket.lane.model),
                    priority=PRIORITY_STEPS[ticket.lane.priority],
                    ignore_result=True,
                )
            except (KombuError, redis.RedisError, OSError) as error:
                log.warning("redis did not take a job; the scheduler will", error=str(error))
                # So that a silent Redis costs one request a timeout, and not every request.
                self._resting_until = time.monotonic() + _REST_AFTER_FAILURE_SECONDS
                return tickets[sent:]
        return []

    def ping(self) -> None:
        """Raises an Outage unless Redis answers and takes writes."""
        with _as_outage():
            self._redis.rpop(queue_name(""))  # no model has this name, so nothing is taken

    def length(self, lane: Lane) -> int:
        """Returns how many messages wait in a lane."""
        with _as_outage():
            return self._redis.llen(lane.redis_key)


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise Outage(f"Redis cannot be used ({error}).") from error
