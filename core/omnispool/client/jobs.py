"""The client's calls about jobs."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime
from typing import Any, TypedDict, Unpack

from omnispool.client.calls import Calls, idempotency_header, path_of, without_nulls
from omnispool.client.options import JobFields, SubtitleFields
from omnispool.client.sources import Source, is_uri, opened
from omnispool.client.streams import read_events
from omnispool.errors import Code, JobDidNotSucceed, Refusal, StreamReset
from omnispool.schemas.jobs import (
    AnswerDelta,
    Event,
    EventList,
    Job,
    JobPage,
    JobProgress,
    JobSummary,
)
from omnispool.schemas.replies import parse_reply
from omnispool.schemas.results import Result, Segment
from omnispool.schemas.search import SearchBy, SearchHit, SearchPage

_LONG_POLL_SECONDS = 25  # some proxies close a request that has been silent for 30 s


class JobFilters(TypedDict, total=False):
    """Narrows a list of jobs, or a search. `limit` is the size of each page that is fetched."""

    status: str | None
    model: str | None
    ingestion: str | None
    uri: str | None
    owner: str | None
    created_after: datetime | str | None
    created_before: datetime | str | None
    limit: int | None
    after: str | None


class JobCalls(Calls):
    def submit(
        self, *sources: Source, idempotency_key: str | None = None, **fields: Unpack[JobFields]
    ) -> Job:
        """Submits one job over URIs, or over files. `fields` are those of POST /v1/jobs.

        A file is a path, bytes, an open binary file, or a pair of a name and one of those.
        """
        given = without_nulls(dict(fields))
        headers = idempotency_header(idempotency_key)
        uris = [source for source in sources if is_uri(source)]
        if len(uris) == len(sources):
            body = given | {"inputs": [{"uri": uri} for uri in uris]}
            reply = self._http.request("POST", "/v1/jobs", headers=headers, json=body)
        elif uris:
            raise Refusal(Code.INVALID_REQUEST, "One job takes local files or URIs, not both.")
        else:
            form = {name: v if isinstance(v, str) else json.dumps(v) for name, v in given.items()}
            with ExitStack() as stack:
                files = [("file", stack.enter_context(opened(source))) for source in sources]
                reply = self._http.request(
                    "POST", "/v1/jobs", headers=headers, data=form, files=files
                )
        return parse_reply(Job, reply.content)

    def get(self, job_id: str, wait: float = 0) -> Job:
        """Returns the job, waiting up to `wait` seconds for it to end."""
        return self._call(Job, "GET", path_of("jobs", job_id), params={"wait": wait})

    def wait(
        self,
        job_id: str,
        timeout: float | None = None,
        on_progress: Callable[[Job], None] | None = None,
    ) -> Job:
        """Returns the job once it has succeeded, failed or been cancelled.

        The wait survives up to two minutes in which the API cannot be reached. Raises TimeoutError
        after `timeout`.
        """
        longest = 1 if on_progress else _LONG_POLL_SECONDS
        return self._until_ended(
            lambda left: self.get(job_id, min(longest, left)), timeout, on_progress
        )

    def stream(
        self,
        job_id: str,
        on_progress: Callable[[JobProgress], None] | None = None,
        on_reset: Callable[[], None] | None = None,
        on_delta: Callable[[AnswerDelta], None] | None = None,
    ) -> Iterator[Segment]:
        """Yields each of the job's segments once, in order, as soon as its words are final.

        Raises JobDidNotSucceed after the last segment if the job failed or was cancelled. If the
        input changes, all segments are sent again: `on_reset` is then called, and without that
        callback StreamReset is raised. `on_delta` gets each piece of an `ask` job's answer.
        """
        for event in read_events(self._http, path_of("jobs", job_id, "stream")):
            if event.event == "segment":
                yield parse_reply(Segment, event.data)
            elif event.event == "progress" and on_progress:
                on_progress(parse_reply(JobProgress, event.data))
            elif event.event == "delta" and on_delta:
                on_delta(parse_reply(AnswerDelta, event.data))
            elif event.event == "reset":
                if on_reset is None:
                    message = f"The segments of {job_id} so far are void. Stream it again."
                    raise StreamReset(Code.INPUT_CHANGED, message)
                on_reset()
            elif event.event == "end":
                job = parse_reply(JobSummary, event.data)
                if job.error:
                    raise JobDidNotSucceed(job.error.code, job.error.message)
                if job.status != "succeeded":
                    raise JobDidNotSucceed(Code.WRONG_STATUS, f"{job_id} was {job.status}.")

    def jobs(
        self, metadata: dict[str, str] | None = None, **filters: Unpack[JobFilters]
    ) -> Iterator[JobSummary]:
        """Yields every job that matches, newest first. `filters` are those of GET /v1/jobs."""
        return self._pages("/v1/jobs", JobPage, **filters, **_by_metadata(metadata))

    def search(
        self,
        query: str,
        metadata: dict[str, str] | None = None,
        *,
        by: SearchBy = "words",
        **filters: Unpack[JobFilters],
    ) -> Iterator[SearchHit]:
        """Yields every hit for these words or "quoted phrases", newest job first.

        If `by` is `meaning` or `picture`, the best hit comes first. `filters` are those of
        GET /v1/search.
        """
        parameters = {"q": query, "by": by, **filters, **_by_metadata(metadata)}
        return self._pages("/v1/search", SearchPage, **parameters)

    def embed(self, job_id: str) -> Job:
        """Starts a job that indexes this job's result for searches by meaning and by picture."""
        return self._call(Job, "POST", path_of("jobs", job_id, "embed"), repeatable=False)

    def redacted_audio(self, job_id: str) -> Iterator[bytes]:
        """Yields the bytes of the FLAC file that `redact_audio` has made."""
        with self._http.stream(path_of("jobs", job_id, "audio")) as reply:
            yield from reply.iter_bytes()

    def keyframe(self, job_id: str, index: int) -> bytes:
        """Returns the JPEG of a shot, by its index in `result.shots`."""
        return self._http.request("GET", path_of("jobs", job_id, "shots", str(index))).content

    def result(self, job_id: str, format: str = "txt", **subtitles: Unpack[SubtitleFields]) -> str:
        """Returns the job's result in an output format that is text, such as `srt`.

        `subtitles` are `max_line_width`, `max_lines` and `labels`.
        """
        if format == "docx":
            raise Refusal(Code.INVALID_REQUEST, "DOCX is not text. Get it with `result_file`.")
        return self.result_file(job_id, format, **subtitles).decode()

    def result_file(
        self,
        job_id: str,
        format: str = "txt",
        version: int | None = None,
        **subtitles: Unpack[SubtitleFields],
    ) -> bytes:
        """Returns the job's result in any format, by default in its latest version."""
        params = without_nulls({"format": format, "version": version, **subtitles})
        return self._http.request("GET", path_of("jobs", job_id, "result"), params=params).content

    def correct(
        self,
        job_id: str,
        version: int,
        *,
        segments: list[dict[str, Any]] | None = None,
        speakers: dict[str, str] | None = None,
        replacements: dict[str, str] | None = None,
    ) -> Result:
        """Corrects the transcript, if `version` is still its latest, and returns the new one."""
        changes = {"segments": segments, "speakers": speakers, "replacements": replacements}
        body = without_nulls({"version": version, **changes})
        path = path_of("jobs", job_id, "result")
        return self._call(Result, "PATCH", path, json=body, repeatable=False)

    def events(self, job_id: str) -> list[Event]:
        """Returns the job's history, oldest first."""
        return list(self._pages(path_of("jobs", job_id, "events"), EventList))

    def cancel(self, job_id: str) -> Job:
        """Stops a queued or running job."""
        return self._call(Job, "POST", path_of("jobs", job_id, "cancel"))

    def retry(self, job_id: str) -> Job:
        """Starts a new run of a failed or cancelled job."""
        # The request is not repeated after a lost reply, since that could start a second run.
        return self._call(Job, "POST", path_of("jobs", job_id, "retry"), repeatable=False)

    def delete(self, job_id: str) -> None:
        """Erases the job with its uploads, its results and the jobs that reused its transcript."""
        self._http.request("DELETE", path_of("jobs", job_id))


def _by_metadata(metadata: dict[str, str] | None) -> dict[str, str]:
    return {f"metadata.{name}": value for name, value in (metadata or {}).items()}
