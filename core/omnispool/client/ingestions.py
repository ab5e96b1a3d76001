"""The client's calls about ingestions and the folders that they read."""

from collections.abc import Callable, Iterator
from typing import Any, Unpack

from omnispool.client.calls import Calls, idempotency_header, path_of, without_nulls
from omnispool.client.options import IngestionFields
from omnispool.client.sources import Source, opened
from omnispool.client.transport import FileBody, lines
from omnispool.schemas.ingestions import (
    EventReceipt,
    ExportFormat,
    ExportRows,
    Folder,
    FolderFile,
    FolderPage,
    Ingestion,
    IngestionPage,
    ObjectOutcome,
)
from omnispool.schemas.replies import parse_reply


class IngestionCalls(Calls):
    def ingest(
        self,
        source: str | None = None,
        *,
        idempotency_key: str | None = None,
        **fields: Unpack[IngestionFields],
    ) -> Ingestion:
        """Starts an ingestion. `fields` are those of POST /v1/ingestions."""
        headers = idempotency_header(idempotency_key)
        body = without_nulls({"source": source, **fields})
        for name in body.keys() & {"job", "subtitles"}:
            body[name] = without_nulls(body[name])
        return self._call(Ingestion, "POST", "/v1/ingestions", headers=headers, json=body)

    def ingestion(self, ingestion_id: str) -> Ingestion:
        """Returns the ingestion with its current counts."""
        return self._call(Ingestion, "GET", path_of("ingestions", ingestion_id))

    def ingestions(self, owner: str | None = None) -> Iterator[Ingestion]:
        """Yields every ingestion, newest first."""
        return self._pages("/v1/ingestions", IngestionPage, owner=owner)

    def wait_for_ingestion(
        self,
        ingestion_id: str,
        timeout: float | None = None,
        on_progress: Callable[[Ingestion], None] | None = None,
    ) -> Ingestion:
        """Returns the ingestion once it has ended. Raises TimeoutError after `timeout`."""
        return self._until_ended(
            self._poll_with_sleep(self.ingestion, ingestion_id), timeout, on_progress
        )

    def pause(self, ingestion_id: str) -> Ingestion:
        """Lets an ingestion's running jobs finish, and starts no other."""
        return self._control(ingestion_id, "pause")

    def resume(self, ingestion_id: str) -> Ingestion:
        """Resumes a paused ingestion. A watch then runs with the rights of this client's key."""
        return self._control(ingestion_id, "resume")

    def cancel_ingestion(self, ingestion_id: str) -> Ingestion:
        """Stops an ingestion, with its queued and running jobs."""
        return self._control(ingestion_id, "cancel")

    def retry_ingestion(self, ingestion_id: str) -> Ingestion:
        """Reruns the objects of an ingestion that failed or were cancelled."""
        return self._control(ingestion_id, "retry")

    def delete_ingestion(self, ingestion_id: str) -> None:
        """Erases an ingestion with its items and jobs. Its outputs stay."""
        self._http.request("DELETE", path_of("ingestions", ingestion_id))

    def post_events(self, ingestion_id: str, notification: dict[str, Any]) -> EventReceipt:
        """Forwards an S3 event notification to an ingestion that watches a prefix."""
        path = path_of("ingestions", ingestion_id, "events")
        return self._call(EventReceipt, "POST", path, json=notification)

    def outcomes(self, ingestion_id: str) -> Iterator[ObjectOutcome]:
        """Yields the status and the result of each of an ingestion's objects."""
        with self._http.stream(path_of("ingestions", ingestion_id, "results")) as reply:
            yield from (parse_reply(ObjectOutcome, line) for line in lines(reply))

    def export(
        self, ingestion_id: str, format: ExportFormat = "jsonl", rows: ExportRows = "objects"
    ) -> Iterator[bytes]:
        """Yields the bytes of an ingestion's results, as JSON Lines, CSV or Parquet."""
        path = path_of("ingestions", ingestion_id, "results")
        with self._http.stream(path, format=format, rows=rows) as reply:
            yield from reply.iter_bytes()

    def folders(self, owner: str | None = None) -> Iterator[Folder]:
        """Yields the uploaded folders, by name."""
        return self._pages("/v1/folders", FolderPage, owner=owner)

    def list_folder(self, name: str, owner: str | None = None) -> tuple[str, dict[str, FolderFile]]:
        """Returns an uploaded folder's URI, to pass to `ingest`, and its files by path."""
        path = path_of("folders", name)
        with self._http.stream(path, **without_nulls({"owner": owner})) as reply:
            files = (parse_reply(FolderFile, line) for line in lines(reply))
            return reply.headers["Folder-Uri"], {file.path: file for file in files}

    def put_folder_file(self, name: str, path: str, file: Source) -> None:
        """Uploads a file into the named folder."""
        with opened(file) as (_, content):
            body = FileBody(content)
            self._http.request("PUT", path_of("folders", name), params={"path": path}, content=body)

    def delete_folder_file(self, name: str, path: str) -> None:
        """Removes one file from the named folder."""
        self._http.request("DELETE", path_of("folders", name), params={"path": path})

    def delete_folder(self, name: str, owner: str | None = None) -> None:
        """Removes the named folder with all its files."""
        self._http.request(
            "DELETE", path_of("folders", name), params=without_nulls({"owner": owner})
        )

    def _control(self, ingestion_id: str, action: str) -> Ingestion:
        return self._call(Ingestion, "POST", path_of("ingestions", ingestion_id, action))
