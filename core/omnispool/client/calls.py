"""What the client's groups of calls share."""

import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from omnispool.client.transport import Transport


class _Work(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def ended(self) -> bool: ...


Reply = TypeVar("Reply", bound=BaseModel)
Work = TypeVar("Work", bound=_Work)


class Calls:
    """This is the base of each group, which `Client` joins into one."""

    _http: Transport

    def _call(self, kind: type[Reply], method: str, path: str, **options: Any) -> Reply:
        return kind.model_validate_json(self._http.request(method, path, **options).content)

    def _pages(self, path: str, kind: type[Any], /, **filters: Any) -> Iterator[Any]:
        """Yields the `data` of each page. A filter that is None is left out."""
        params = without_nulls(filters)
        while True:
            page = self._call(kind, "GET", path, params=params)
            yield from page.data
            if not page.has_more:
                return
            params["after"] = page.last_id


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields that are set, with dates and models as JSON has them."""
    return {name: to_jsonable_python(value) for name, value in fields.items() if value is not None}


def path_of(collection: str, identifier: str, *rest: str) -> str:
    """Returns the path of one job, ingestion or the like."""
    return "/".join([f"/v1/{collection}", quote(identifier, safe=""), *rest])


def until_ended(
    poll: Callable[[float], Work], timeout: float | None, on_progress: Callable[[Work], None] | None
) -> Work:
    """Polls, with the seconds that are left, until the work has ended. Raises TimeoutError."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        latest = poll(max(0, deadline - time.monotonic()))
        if on_progress:
            on_progress(latest)
        if latest.ended:
            return latest
        if time.monotonic() >= deadline:
            raise TimeoutError(f"{latest.id} is still {latest.status}.")
