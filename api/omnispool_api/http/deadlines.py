"""Calling Postgres and S3 from a route without ever hanging."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import anyio

from omnispool.errors import Outage

P = ParamSpec("P")
T = TypeVar("T")

_DATABASE_SECONDS = 8


async def within(seconds: float, service: str, call: Callable[[], T]) -> T:
    """Runs a blocking call in a thread, and raises an Outage if it takes too long."""
    with anyio.move_on_after(seconds):
        return await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
    raise Outage(f"{service} did not answer within {seconds} seconds.")


async def from_database(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a store function in a thread, and give up on a Postgres that has frozen."""
    return await within(_DATABASE_SECONDS, "Postgres", partial(function, *args, **kwargs))
