"""Waiting for Postgres or S3 to come back."""

import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import structlog

from omnispool.errors import Outage

log = structlog.get_logger()

P = ParamSpec("P")
T = TypeVar("T")

_POLL_SECONDS = 0.5


def retry_through_outage(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls the function until it raises no Outage, and blocks meanwhile."""
    while True:
        try:
            return function(*args, **kwargs)
        except Outage as outage:
            log.warning("waiting out an outage", error=outage)
            time.sleep(_POLL_SECONDS)
