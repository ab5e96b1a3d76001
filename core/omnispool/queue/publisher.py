"""Waking a model's workers through Celery.

A message names no job. It only tells a worker to claim whatever is due in Postgres, so a spare
message does no harm, and the scheduler sends another in place of one that is lost.
"""

import os
import threading
import time

import redis
import structlog
from celery import Celery
from kombu.exceptions import KombuError

from omnispool.errors import Outage
from omnispool.queue.redis_connections import broker_settings, redis_client
from omnispool.settings import Settings

log = structlog.get_logger()

TASK_NAME = "omnispool.claim_steps"

_TIMEOUT_SECONDS = 1
_REST_AFTER_FAILURE_SECONDS = 2


def queue_name(model: str) -> str:
    """Returns the Celery queue that a model's workers read, which is also its key in Redis."""
    return f"omnispool.{model}"


def celery_app(settings: Settings, socket_timeout: float) -> Celery:
    """Returns a Celery application that keeps no results and retries nothing by itself."""
    # CELERY_* variables are meant for some other program, but would override our settings.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("omnispool", set_as_current=False)
    app.conf.update(
        broker_settings(settings),
        broker_transport_options={
            "socket_timeout": socket_timeout,
            "socket_connect_timeout": socket_timeout,
            "socket_keepalive": True,
            # Keep each queue in a single Redis list. Priorities are applied in Postgres instead.
            "priority_steps": [0],
            "ack_emulation": False,  # a message that a worker has taken is never sent again
        },
        task_ignore_result=True,
        task_publish_retry=False,
    )
    return app


class JobQueue:
    """Sends the messages that wake workers."""

    def __init__(self, settings: Settings) -> None:
        self._celery = celery_app(settings, _TIMEOUT_SECONDS)
        self._celery.conf.broker_transport_options["max_retries"] = 0
        self._connection = self._celery.connection_for_write()
        self._redis = redis_client(settings, _TIMEOUT_SECONDS)
        self._sending = threading.Lock()
        self._resting_until = 0.0

    def wake(self, model: str) -> bool:
        """Sends a message unless one is already queued. Returns whether it sent, and never raises.

        Call it after the commit that made a step due. One message is enough for any number of
        steps, since a worker that runs out of slots wakes another.
        """
        with self._sending:
            if time.monotonic() < self._resting_until:
                return False
            try:
                if self._redis.llen(queue_name(model)):
                    return False
                self._celery.send_task(
                    TASK_NAME, queue=queue_name(model), connection=self._connection
                )
            except (KombuError, redis.RedisError, OSError) as error:
                log.warning("redis did not take a message; the scheduler will", error=str(error))
                # Skip Redis for a while, so that not every request has to wait for its timeout.
                self._resting_until = time.monotonic() + _REST_AFTER_FAILURE_SECONDS
                self._disconnect()
                return False
        return True

    def ping(self) -> None:
        """Raises an Outage unless Redis answers and takes writes."""
        try:
            # Test a write by popping from a queue that is always empty, as no model is named "".
            self._redis.rpop(queue_name(""))
        except redis.RedisError as error:
            with self._sending:
                self._disconnect()
            raise Outage(f"Redis cannot be used ({error}).") from error

    def _disconnect(self) -> None:
        """Drops the connections, since the address may resolve to a new primary on reconnecting."""
        self._redis.connection_pool.disconnect(inuse_connections=False)
        self._connection.collect()
        self._connection = self._celery.connection_for_write()
