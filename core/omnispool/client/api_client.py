"""The Python client."""

import json
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

from omnispool.client.streams import read_events
from omnispool.client.transport import FileBody, Transport, lines
from omnispool.errors import Code, JobDidNotSucceed, Refusal, SetupError, StreamReset
from omnispool.jobs.validation import parse_model
from omnispool.schemas.ingestions import (
    ExportFormat,
    ExportRows,
    FolderFile,
    Ingestion,
    ObjectOutcome,
)
from omnispool.schemas.jobs import (
    Event,
    EventList,
    Job,
    JobPage,
    JobProgress,
    JobSummary,
    ModelInfo,
    ModelList,
)
from omnispool.schemas.requests import SubtitleOptions
from omnispool.schemas.results import Segment
from omnispool.schemas.search import SearchHit, SearchPage

Ending = TypeVar("Ending", Job, Ingestion)


def is_uri(source: str | Path) -> bool:
    """Says whether a source is a URI and not a local path."""
    return isinstance(source, str) and "://" in source


class Client:
    """Talks to the API. `url` and `api_key` default to OMNISPOOL_URL and OMNISPOOL_API_KEY.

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
        self._http = Transport(url, api_key, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections."""
        self._http.close()

    def submit(
        self, *sources: str | Path, idempotency_key: str | None = None, **fields: Any
    ) -> Job:
        """Submits one job over local files or over URIs. `fields` are those of POST /v1/jobs."""
        fields = {name: value for name, value in fields.items() if value is not None}
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        uris = [source for source in sources if is_uri(source)]
        if len(uris) == len(sources):
            body = fields | {"inputs": [{"uri": uri} for uri in uris]}
            reply = self._http.request("POST", "/v1/jobs", headers=headers, json=body)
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
                reply = self._http.request(
                    "POST", "/v1/jobs", headers=headers, data=form, files=files
                )
        return Job.model_validate_json(reply.content)

    def get(self, job_id: str, wait: float = 0) -> Job:
        """Returns the job, waiting up to `wait` seconds for it to end."""
        reply = self._http.request("GET", _job_path(job_id), params={"wait": wait})
        return Job.model_validate_json(reply.content)

    def wait(
        self,
        job_id: str,
        timeout: float | None = None,
        on_progress: Callable[[Job], None] | None = None,
    ) -> Job:
        """Returns the job once it has ended, however it did.

        Raises TimeoutError after `timeout`.
        """
        longest = 1 if on_progress else 60
        return _until_ended(lambda left: self.get(job_id, min(longest, left)), timeout, on_progress)

    def stream(
        self,
        job_id: str,
        on_progress: Callable[[JobProgress], None] | None = None,
        on_reset: Callable[[], None] | None = None,
    ) -> Iterator[Segment]:
        """Yields each of the job's segments once, in order, as soon as its words are final.

        Raises JobDidNotSucceed after the last if the job failed or was cancelled. If the input has
        changed and all segments will come again, `on_reset` is called, or else StreamReset raised.
        """
        for event in read_events(self._http, f"{_job_path(job_id)}/stream"):
            if event.event == "segment":
                yield Segment.model_validate_json(event.data)
            elif event.event == "progress" and on_progress:
                on_progress(JobProgress.model_validate_json(event.data))
            elif event.event == "reset":
                if on_reset is None:
                    message = f"The segments of {job_id} so far are void. Stream it again."
                    raise StreamReset(Code.INPUT_CHANGED, message)
                on_reset()
            elif event.event == "end":
                job = JobSummary.model_validate_json(event.data)
                if job.error:
                    raise JobDidNotSucceed(job.error.code, job.error.message)
                if job.status != "succeeded":
                    raise JobDidNotSucceed(Code.WRONG_STATUS, f"{job_id} was {job.status}.")

    def jobs(self, metadata: dict[str, str] | None = None, **filters: Any) -> Iterator[JobSummary]:
        """Yields every job that matches, newest first. `filters` are those of GET /v1/jobs."""
        params = _filter_parameters(filters, metadata)
        while True:
            reply = self._http.request("GET", "/v1/jobs", params=params)
            page = JobPage.model_validate_json(reply.content)
            yield from page.data
            if not page.has_more:
                return
            params["after"] = page.last_id

    def search(
        self, query: str, metadata: dict[str, str] | None = None, **filters: Any
    ) -> Iterator[SearchHit]:
        """Yields every place where these words or "quoted phrases" are said, newest job first.

        `filters` are those of GET /v1/search.
        """
        params = _filter_parameters(filters | {"q": query}, metadata)
        while True:
            reply = self._http.request("GET", "/v1/search", params=params)
            page = SearchPage.model_validate_json(reply.content)
            yield from page.data
            if not page.has_more:
                return
            params["after"] = page.last_id

    def redacted_audio(self, job_id: str) -> Iterator[bytes]:
        """Yields the bytes of the FLAC file that `redact_audio` has made."""
        with self._http.stream(f"{_job_path(job_id)}/audio") as reply:
            yield from reply.iter_bytes()

    def result(self, job_id: str, format: str = "txt", **subtitles: Any) -> str:
        """Returns the job's result in an output format, such as `srt`.

        `subtitles` are `max_line_width`, `max_lines` and `labels`.
        """
        layout = parse_model(SubtitleOptions, subtitles).model_dump(exclude_unset=True)
        params = {"format": format, **layout}
        return self._http.request("GET", f"{_job_path(job_id)}/result", params=params).text

    def events(self, job_id: str) -> list[Event]:
        """Returns the job's history, oldest first."""
        reply = self._http.request("GET", f"{_job_path(job_id)}/events")
        return EventList.model_validate_json(reply.content).data

    def cancel(self, job_id: str) -> Job:
        """Stops a queued or running job."""
        return Job.model_validate_json(
            self._http.request("POST", f"{_job_path(job_id)}/cancel").content
        )

    def retry(self, job_id: str) -> Job:
        """Starts a new run of a failed or cancelled job."""
        # Not repeated: a second call could start a second run.
        reply = self._http.request("POST", f"{_job_path(job_id)}/retry", repeatable=False)
        return Job.model_validate_json(reply.content)

    def delete(self, job_id: str) -> None:
        """Erases the job with its uploads and results."""
        self._http.request("DELETE", _job_path(job_id))

    def models(self) -> list[ModelInfo]:
        """Returns the catalogue, with the number of ready workers for each model."""
        return ModelList.model_validate_json(self._http.request("GET", "/v1/models").content).data

    def ingest(
        self, source: str | None = None, *, idempotency_key: str | None = None, **fields: Any
    ) -> Ingestion:
        """Starts an ingestion. `fields` are those of POST /v1/ingestions."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        reply = self._http.request(
            "POST", "/v1/ingestions", headers=headers, json={"source": source, **fields}
        )
        return Ingestion.model_validate_json(reply.content)

    def ingestion(self, ingestion_id: str) -> Ingestion:
        """Returns the ingestion with its current counts."""
        return Ingestion.model_validate_json(
            self._http.request("GET", _ingestion_path(ingestion_id)).content
        )

    def wait_for_ingestion(
        self,
        ingestion_id: str,
        timeout: float | None = None,
        on_progress: Callable[[Ingestion], None] | None = None,
    ) -> Ingestion:
        """Returns the ingestion once it has ended. Raises TimeoutError after `timeout`."""

        def poll(seconds: float) -> Ingestion:
            time.sleep(min(seconds, 0.5))
            return self.ingestion(ingestion_id)

        return _until_ended(poll, timeout, on_progress)

    def pause(self, ingestion_id: str) -> Ingestion:
        """Lets an ingestion's running jobs finish, and starts no other."""
        return self._control(ingestion_id, "pause")

    def resume(self, ingestion_id: str) -> Ingestion:
        """Goes on with a paused ingestion."""
        return self._control(ingestion_id, "resume")

    def cancel_ingestion(self, ingestion_id: str) -> Ingestion:
        """Stops an ingestion, with its queued and running jobs."""
        return self._control(ingestion_id, "cancel")

    def retry_ingestion(self, ingestion_id: str) -> Ingestion:
        """Runs again those of an ingestion's objects that failed or were cancelled."""
        return self._control(ingestion_id, "retry")

    def outcomes(self, ingestion_id: str) -> Iterator[ObjectOutcome]:
        """Yields what became of each of an ingestion's objects."""
        with self._http.stream(f"{_ingestion_path(ingestion_id)}/results") as reply:
            yield from map(ObjectOutcome.model_validate_json, lines(reply))

    def export(
        self, ingestion_id: str, format: ExportFormat = "jsonl", rows: ExportRows = "objects"
    ) -> Iterator[bytes]:
        """Yields the bytes of an ingestion's results, as JSON Lines or CSV."""
        path = f"{_ingestion_path(ingestion_id)}/results"
        with self._http.stream(path, format=format, rows=rows) as reply:
            yield from reply.iter_bytes()

    def list_folder(self, name: str) -> tuple[str, dict[str, FolderFile]]:
        """Returns the URI to ingest an uploaded folder by, and its files by path."""
        with self._http.stream(f"/v1/folders/{name}") as reply:
            files = map(FolderFile.model_validate_json, lines(reply))
            return reply.headers["Folder-Uri"], {file.path: file for file in files}

    def put_folder_file(self, name: str, path: str, file: Path) -> None:
        """Uploads a local file into the named folder."""
        self._http.request(
            "PUT", f"/v1/folders/{name}", params={"path": path}, content=FileBody(file)
        )

    def delete_folder_file(self, name: str, path: str) -> None:
        """Removes one file from the named folder."""
        self._http.request("DELETE", f"/v1/folders/{name}", params={"path": path})

    def _control(self, ingestion_id: str, action: str) -> Ingestion:
        reply = self._http.request("POST", f"{_ingestion_path(ingestion_id)}/{action}")
        return Ingestion.model_validate_json(reply.content)


def _until_ended(
    poll: Callable[[float], Ending],
    timeout: float | None,
    on_progress: Callable[[Ending], None] | None,
) -> Ending:
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        latest = poll(max(0, deadline - time.monotonic()))
        if on_progress:
            on_progress(latest)
        if latest.ended:
            return latest
        if time.monotonic() >= deadline:
            raise TimeoutError(f"{latest.id} is still {latest.status}.")


def _filter_parameters(filters: dict[str, Any], metadata: dict[str, str] | None) -> dict[str, Any]:
    given = {name: value for name, value in filters.items() if value is not None}
    return given | {f"metadata.{name}": value for name, value in (metadata or {}).items()}


def _ingestion_path(ingestion_id: str) -> str:
    return f"/v1/ingestions/{quote(ingestion_id, safe='')}"


def _job_path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _printable(filename: str) -> str:
    return os.fsencode(filename).decode(errors="replace")
