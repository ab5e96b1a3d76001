"""The client's calls to OpenAI's routes, for programs that do without the `openai` package."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from omnispool.client.calls import Calls, idempotency_header, path_of, without_nulls
from omnispool.client.sources import Source, opened
from omnispool.client.transport import OutageBackoff
from omnispool.errors import Outage, Refusal
from omnispool.schemas.batches import Batch, BatchPage, Endpoint, File, FilePage


class BatchCalls(Calls):
    def chat(self, /, messages: Sequence[Mapping[str, Any]], **fields: Any) -> dict[str, Any]:
        """Returns a chat completion. `fields` and the reply are as in OpenAI's API."""
        body = without_nulls({"messages": messages, **fields, "stream": False})
        options: dict[str, Any] = {"json": body, "headers": idempotency_header(), "timeout": None}
        backoff = OutageBackoff(self._http)
        while True:
            try:
                return dict(self._http.request("POST", "/v1/chat/completions", **options).json())
            except (Outage, Refusal) as error:
                # A 504 means that a proxy timed out on a slow answer, so it does not count as an
                # outage. The retry has the same idempotency key, and so waits for the same job.
                if isinstance(error, Refusal) and error.status == 504:
                    backoff.reset()
                backoff.pause_or_raise(error)

    def create_file(self, source: Source) -> File:
        """Uploads a JSON Lines file as the input of a batch."""
        with opened(source) as file:
            form = {"data": {"purpose": "batch"}, "files": {"file": file}}
            return self._call(File, "POST", "/v1/files", **form)

    def file(self, file_id: str) -> File:
        """Returns a file's name, size and times."""
        return self._call(File, "GET", path_of("files", file_id))

    def files(self, purpose: str | None = None, owner: str | None = None) -> Iterator[File]:
        """Yields every file, newest first."""
        return self._pages("/v1/files", FilePage, purpose=purpose, owner=owner)

    def file_content(self, file_id: str) -> Iterator[bytes]:
        """Yields a file's bytes."""
        with self._http.stream(path_of("files", file_id, "content")) as reply:
            yield from reply.iter_bytes()

    def delete_file(self, file_id: str) -> None:
        self._http.request("DELETE", path_of("files", file_id))

    def create_batch(
        self, input_file_id: str, endpoint: Endpoint, metadata: Mapping[str, str] | None = None
    ) -> Batch:
        """Starts a job for each line of the file."""
        body = {"input_file_id": input_file_id, "endpoint": endpoint, "metadata": metadata}
        return self._call(
            Batch, "POST", "/v1/batches", json=without_nulls(body), headers=idempotency_header()
        )

    def batch(self, batch_id: str) -> Batch:
        """Returns the batch with its current counts."""
        return self._call(Batch, "GET", path_of("batches", batch_id))

    def batches(self, owner: str | None = None) -> Iterator[Batch]:
        """Yields every batch, newest first."""
        return self._pages("/v1/batches", BatchPage, limit=100, owner=owner)

    def wait_for_batch(
        self,
        batch_id: str,
        timeout: float | None = None,
        on_progress: Callable[[Batch], None] | None = None,
    ) -> Batch:
        """Returns the batch once it has ended. Raises TimeoutError after `timeout`."""
        return self._until_ended(self._poll_with_sleep(self.batch, batch_id), timeout, on_progress)

    def cancel_batch(self, batch_id: str) -> Batch:
        """Stops a batch. The lines that have succeeded are kept."""
        return self._call(Batch, "POST", path_of("batches", batch_id, "cancel"))

    def delete_batch(self, batch_id: str) -> None:
        """Erases a batch with its jobs and files."""
        self._http.request("DELETE", path_of("batches", batch_id))
