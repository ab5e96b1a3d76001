"""Runs a route's blocking calls to Postgres and S3, with separate threads for each service.

If they shared threads, a slow S3 would make calls to Postgres time out, and look like an outage of
Postgres.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import ParamSpec, TypeVar

import anyio
from anyio.to_thread import run_sync

from omnispool.errors import Outage

P = ParamSpec("P")
T = TypeVar("T")

_DATABASE_SECONDS = 8
_THREADS_FOR_EACH = 40
_threads_for: defaultdict[str, anyio.CapacityLimiter] = defaultdict(
    partial(anyio.CapacityLimiter, _THREADS_FOR_EACH)
)


async def within(seconds: float, service: str, call: Callable[[], T]) -> T:
    """Runs a blocking call on one of `service`'s threads. Raises Outage if it takes too long."""
    with anyio.move_on_after(seconds):
        return await run_sync(call, abandon_on_cancel=True, limiter=_threads_for[service])
    raise Outage(f"{service} did not answer within {seconds} seconds.")


async def from_database(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs a store function in a thread. Raises Outage if Postgres does not answer in time."""
    return await within(_DATABASE_SECONDS, "Postgres", partial(function, *args, **kwargs))


async def from_storage(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs a function that calls S3 in a thread, limited only by boto3's own timeouts."""
    return await run_sync(partial(function, *args, **kwargs), limiter=_threads_for["transfers"])


async def each_from_storage(items: Iterator[T]) -> AsyncIterator[T]:
    """Iterates in threads over an iterator that calls S3. Its items must not be None."""
    while (item := await from_storage(lambda: next(items, None))) is not None:
        yield item
