"""The base class and helper functions of the client's groups of calls."""

import math
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic_core import to_jsonable_python

from omnispool.client.transport import OutageBackoff, Transport
from omnispool.errors import Outage, Refusal
from omnispool.schemas.batches import Batch
from omnispool.schemas.ingestions import Ingestion
from omnispool.schemas.jobs import Job
from omnispool.schemas.replies import Reply, parse_reply

_LEAST_POLL_SECONDS, _MOST_POLL_SECONDS = 0.05, 0.5

Work = TypeVar("Work", bound=Job | Ingestion | Batch)


class Calls:
    """The base class of the groups of calls, such as `JobCalls`, that `Client` inherits from."""

    _http: Transport

    def _call(self, kind: type[Reply], method: str, path: str, **options: Any) -> Reply:
        return parse_reply(kind, self._http.request(method, path, **options).content)

    def _pages(self, path: str, kind: type[Any], /, **filters: Any) -> Iterator[Any]:
        """Yields the `data` of each page. A filter that is None is left out.

        A page's `warnings` are issued with `warnings.warn`.
        """
        params = without_nulls(filters)
        while True:
            page = self._call(kind, "GET", path, params=params)
            for notice in getattr(page, "warnings", []):
                warnings.warn(notice.message, stacklevel=2)
            yield from page.data
            if not page.has_more:
                return
            params["after"] = page.last_id

    def _until_ended(
        self,
        poll: Callable[[float], Work],
        timeout: float | None,
        on_progress: Callable[[Work], None] | None,
    ) -> Work:
        """Polls a job, an ingestion or a batch until it has ended, and rides out short outages.

        `poll` is given the seconds that are left. Raises TimeoutError after `timeout`.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        backoff = OutageBackoff(self._http)
        while True:
            try:
                latest = poll(max(0, deadline - time.monotonic()))
            except (Outage, Refusal) as error:
                backoff.pause_or_raise(error, deadline - time.monotonic())
                continue
            backoff.reset()
            if on_progress:
                on_progress(latest)
            if latest.ended:
                return latest
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{latest.id} is still {latest.status}.")

    def _poll_with_sleep(self, get: Callable[[str], Work], work_id: str) -> Callable[[float], Work]:
        """Returns a poll that sleeps first, for a route that has no `wait` parameter.

        The sleep is a tenth of the time waited so far, so the end of short work is noticed soon.
        """
        started = time.monotonic()

        def poll(seconds_left: float) -> Work:
            pause = max(_LEAST_POLL_SECONDS, (time.monotonic() - started) / 10)
            self._http.sleep(min(seconds_left, pause, _MOST_POLL_SECONDS))
            return get(work_id)

        return poll


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Drops the fields that are None, and converts dates and models to JSON's types."""
    return {name: to_jsonable_python(value) for name, value in fields.items() if value is not None}


def path_of(collection: str, identifier: str, *rest: str) -> str:
    """Returns the URL path of one member of a collection, such as `/v1/jobs/ID`."""
    return "/".join([f"/v1/{collection}", quote(identifier, safe=""), *rest])


def idempotency_header(key: str | None = None) -> dict[str, str]:
    """Returns the header that makes a POST safe to retry. The default key is a random one."""
    return {"Idempotency-Key": key or str(uuid.uuid4())}
