"""The Python client."""

import json
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

from omnispool.errors import Code, Outage, Refusal, SetupError
from omnispool.schemas.jobs import Event, EventList, Job, JobPage, JobSummary, ModelInfo, ModelList
from omnispool.schemas.results import ResultFormat

_RETRIED_STATUSES = {429, 502, 503, 504}


def is_uri(source: str | Path) -> bool:
    return isinstance(source, str) and "://" in source


class Client:
    """`url` and `api_key` default to OMNISPOOL_URL and OMNISPOOL_API_KEY.

    A request that meets a lost connection or a busy service is repeated up to `retries` times.
    Submissions carry an Idempotency-Key, so repeating one never makes a second job.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retries: int = 5
    ) -> None:
        url = url or os.environ.get("OMNISPOOL_URL")
        api_key = api_key or os.environ.get("OMNISPOOL_API_KEY")
        if not url or not api_key:
            raise SetupError("Set OMNISPOOL_URL and OMNISPOOL_API_KEY, or pass url and api_key.")
        self._retries = retries
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key.strip()}"},
            timeout=httpx.Timeout(120, connect=10),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def submit(
        self, *sources: str | Path, idempotency_key: str | None = None, **fields: Any
    ) -> Job:
        """One job over local files or over URIs. `fields` are those of POST /v1/jobs."""
        fields = {name: value for name, value in fields.items() if value is not None}
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        uris = [source for source in sources if is_uri(source)]
        if len(uris) == len(sources):
            body = fields | {"inputs": [{"uri": uri} for uri in uris]}
            reply = self._request("POST", "/v1/jobs", headers=headers, json=body)
        elif uris:
            raise Refusal(Code.INVALID_REQUEST, "One job takes local files or URIs, not both.")
        else:
            form = {
                name: value if isinstance(value, str) else json.dumps(value)
                for name, value in fields.items()
            }
            with ExitStack() as stack:
                files = [
                    ("file", (_printable(path.name), stack.enter_context(path.open("rb"))))
                    for path in map(Path, sources)
                ]
                reply = self._request("POST", "/v1/jobs", headers=headers, data=form, files=files)
        return Job.model_validate_json(reply.content)

    def get(self, job_id: str, wait: float = 0) -> Job:
        reply = self._request("GET", _job_path(job_id), params={"wait": wait})
        return Job.model_validate_json(reply.content)

    def wait(
        self,
        job_id: str,
        timeout: float | None = None,
        on_progress: Callable[[Job], None] | None = None,
    ) -> Job:
        """The job once it has ended, however it did. Raises TimeoutError after `timeout`."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while True:
            remaining = max(0, deadline - time.monotonic())
            job = self.get(job_id, wait=min(1 if on_progress else 60, remaining))
            if on_progress:
                on_progress(job)
            if job.ended:
                return job
            if time.monotonic() >= deadline:
                raise TimeoutError(f"Job {job_id} is still {job.status}.")

    def jobs(self, metadata: dict[str, str] | None = None, **filters: Any) -> Iterator[JobSummary]:
        """Every job that matches, newest first. `filters` are those of GET /v1/jobs."""
        params = {name: value for name, value in filters.items() if value is not None}
        params |= {f"metadata.{name}": value for name, value in (metadata or {}).items()}
        while True:
            reply = self._request("GET", "/v1/jobs", params=params)
            page = JobPage.model_validate_json(reply.content)
            yield from page.data
            if not page.has_more:
                return
            params["after"] = page.last_id

    def result(self, job_id: str, format: ResultFormat = "txt") -> str:
        return self._request("GET", f"{_job_path(job_id)}/result", params={"format": format}).text

    def events(self, job_id: str) -> list[Event]:
        reply = self._request("GET", f"{_job_path(job_id)}/events")
        return EventList.model_validate_json(reply.content).data

    def cancel(self, job_id: str) -> Job:
        return Job.model_validate_json(self._request("POST", f"{_job_path(job_id)}/cancel").content)

    def retry(self, job_id: str) -> Job:
        # Not repeated: a second call could start a second run.
        reply = self._request("POST", f"{_job_path(job_id)}/retry", repeatable=False)
        return Job.model_validate_json(reply.content)

    def delete(self, job_id: str) -> None:
        self._request("DELETE", _job_path(job_id))

    def models(self) -> list[ModelInfo]:
        return ModelList.model_validate_json(self._request("GET", "/v1/models").content).data

    def _request(
        self, method: str, path: str, *, repeatable: bool = True, **options: Any
    ) -> httpx.Response:
        retries = self._retries if repeatable else 0
        for attempt in range(retries + 1):
            pause = 0.25 * 2**attempt
            try:
                reply = self._http.request(method, path, **options)
            except httpx.TransportError as error:
                if attempt == retries:
                    raise Outage(f"Cannot reach {self._http.base_url}: {error}") from error
            else:
                if reply.is_success:
                    return reply
                if reply.status_code not in _RETRIED_STATUSES or attempt == retries:
                    break
                pause = _retry_after(reply) or pause
            time.sleep(min(pause, 60))
        raise _refusal(reply)


def _job_path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _printable(filename: str) -> str:
    return os.fsencode(filename).decode(errors="replace")


def _retry_after(reply: httpx.Response) -> int | None:
    value = reply.headers.get("Retry-After", "")
    return int(value) if value.isdecimal() else None


def _refusal(reply: httpx.Response) -> Refusal:
    try:
        error = reply.json()["error"]
        code, message, param = error["code"], error["message"], error["param"]
    except (ValueError, KeyError, TypeError):  # a proxy answered, not the API
        code, message, param = Code.UNAVAILABLE, f"The server answered {reply.status_code}.", None
    return Refusal(
        code, message, param=param, status=reply.status_code, retry_after=_retry_after(reply)
    )
