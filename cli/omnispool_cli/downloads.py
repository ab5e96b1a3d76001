"""Fetching an ingestion's results for a local output folder."""

import csv
import hashlib
import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from omnispool.client import Client
from omnispool.errors import Code, Refusal
from omnispool.formats.options import Origin
from omnispool.schemas.ingestions import (
    ANSWERS_NAME,
    TABLE_FORMAT,
    ExportFormat,
    Ingestion,
    ObjectOutcome,
)
from omnispool_cli.output_folder import OutputFolder, OutputReport
from omnispool_cli.output_record import OutputRecord
from omnispool_cli.terminal import print_note


def download(client: Client, ingestion: Ingestion, folder: Path, overwrite: bool) -> OutputReport:
    """Writes an ingestion's results into the folder, and reports what was and was not written."""
    folder = Path(os.path.realpath(folder))
    erased = 0
    object_of_name: dict[str, str] = {}
    with closing(OutputRecord(folder)) as record:
        outputs = OutputFolder(folder, record, overwrite)
        formats = [name for name in ingestion.formats if name != TABLE_FORMAT]
        for outcome in client.outcomes(ingestion.id) if formats else ():
            erased += bool(outcome.error and outcome.error.code == Code.JOB_ERASED)
            if not outcome.job_id or outcome.text is None or outcome.repeated:
                continue
            for file_format in formats:
                name = _name_in_folder(f"{outcome.name}.{file_format}")
                if object_of_name.setdefault(name, outcome.name) != outcome.name:
                    outputs.refuse(name, f"It would be the output of {outcome.name} too")
                    continue
                try:
                    outputs.put(_ResultFile(client, ingestion, outcome, file_format, name))
                except Refusal as refusal:
                    if refusal.code != Code.NOT_FOUND:
                        raise
                    outputs.refuse(name, "Its job has just been erased")
        table_path = folder / _AnswerTable.name
        # An incomplete ingestion must not replace an earlier table of answers with a partial one.
        gives_table = ingestion.job.get("questions") and (
            ingestion.status == "completed" or not os.path.lexists(table_path)
        )
        if gives_table:
            with _exported(client, ingestion.id) as table:
                outputs.put(_AnswerTable(client, ingestion, table))
        if TABLE_FORMAT in ingestion.formats and ingestion.status == "completed":
            with _exported(client, ingestion.id, "parquet") as table:
                outputs.put(_ResultTable(ingestion, table))
        report = outputs.finish()
    if gives_table and table_path not in [*report.conflicting, *dict(report.unwritable)]:
        print_note(f"The table of answers is at {table_path}")
    if erased:
        print_note(f"{erased} job(s) have been erased, and give no file.", "yellow")
    return report


def _name_in_folder(key: str) -> str:
    """Makes a safe relative path of an S3 key, which may start with a slash or hold `..`."""
    return "/".join(segment for segment in key.split("/") if segment not in ("", ".", ".."))


class _ResultFile:
    """The `Output` for one object's result in one format."""

    def __init__(
        self,
        client: Client,
        ingestion: Ingestion,
        outcome: ObjectOutcome,
        file_format: str,
        name: str,
    ) -> None:
        self._client, self._outcome, self._format = client, outcome, file_format
        self._job_id, self._layout = outcome.job_id or "", ingestion.subtitles
        rendered = self._render(self._job_id, outcome.metadata, self._layout)
        self.name = name
        self.content: IO[bytes] = io.BytesIO(rendered)
        self.result_digest = hashlib.sha256(rendered).digest()

    def _render(self, job_id: str, metadata: dict[str, Any], layout: dict[str, Any]) -> bytes:
        content = self._client.result_file(job_id, self._format, **layout)
        if self._format == "json":
            origin = Origin(source=self._outcome.uri, job=job_id, metadata=metadata)
            return json.dumps(json.loads(content) | dict(origin), ensure_ascii=False).encode()
        return content

    def is_a_stored_result(self, path: Path) -> bool:
        size = path.stat().st_size
        for job in self._client.jobs(uri=self._outcome.uri, status="succeeded"):
            # The file may have been written with other subtitle options, so try the defaults as
            # well as this ingestion's.
            for layout in [self._layout, {}] if self._layout else [{}]:
                # Skip a job that cannot give this format, such as `rttm` without speakers.
                with suppress(Refusal):
                    stored = self._render(job.id, job.metadata, layout)
                    if len(stored) == size and stored == path.read_bytes():
                        return True
        return False

    def was_ready_before(self, timestamp: float) -> bool:
        return self._outcome.reused and _ended_before(self._client, self._job_id, timestamp)


def _ended_before(client: Client, job_id: str, timestamp: float) -> bool:
    finished_at = client.get(job_id).finished_at
    return finished_at is not None and finished_at.timestamp() < timestamp


@contextmanager
def _exported(
    client: Client, ingestion_id: str, file_format: ExportFormat = "csv"
) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as table:
        table.writelines(client.export(ingestion_id, file_format))
        yield table


class _TableSummary(NamedTuple):
    # The digest ignores the `reused` column, which can differ between runs with the same results.
    digest: bytes
    newest_job_id: str


def _summarise(table: IO[bytes]) -> _TableSummary:
    table.seek(0)
    digest, newest_job_id = hashlib.sha256(), ""
    usual_limit = csv.field_size_limit(sys.maxsize)  # one cell holds a whole transcript
    try:
        for row in csv.DictReader(line.decode(errors="surrogateescape") for line in table):
            row.pop("reused", None)
            digest.update(json.dumps(list(row.items())).encode())
            newest_job_id = max(newest_job_id, row.get("job_id") or "")  # ids sort by their age
    finally:
        csv.field_size_limit(usual_limit)
    return _TableSummary(digest.digest(), newest_job_id)


class _AnswerTable:
    """The `Output` for the table of answers, which is the ingestion's CSV export."""

    name = f"{ANSWERS_NAME}.csv"

    def __init__(self, client: Client, ingestion: Ingestion, content: IO[bytes]) -> None:
        self._client, self._ingestion, self.content = client, ingestion, content
        self.result_digest, self._newest_job_id = _summarise(content)

    def is_a_stored_result(self, path: Path) -> bool:
        """Compares the file with the export of the ingestion that made the file's newest job."""
        with suppress(csv.Error, Refusal), path.open("rb") as file:
            found = _summarise(file)
            if not found.newest_job_id:
                return False
            if found.digest == self.result_digest:
                return True
            if ingestion_id := self._client.get(found.newest_job_id).ingestion:
                with _exported(self._client, ingestion_id) as stored:
                    return _summarise(stored).digest == found.digest
        return False

    def was_ready_before(self, timestamp: float) -> bool:
        is_all_reused = bool(self._newest_job_id) and not self._ingestion.counts.succeeded
        with suppress(Refusal):  # the job has been erased
            return is_all_reused and _ended_before(self._client, self._newest_job_id, timestamp)
        return False


class _ResultTable:
    """The Parquet export, as a file to write into the output folder.

    An existing copy is recognised only by its digest in `OutputRecord`, never by asking the API.
    """

    def __init__(self, ingestion: Ingestion, content: IO[bytes]) -> None:
        source = [ingestion.source, ingestion.manifest, ingestion.include, ingestion.exclude]
        tag = hashlib.sha256(json.dumps(source).encode()).hexdigest()[:8]
        self.name, self.content = f"results-{tag}.parquet", content
        self.result_digest = ingestion.id.encode()

    def is_a_stored_result(self, path: Path) -> bool:
        return False

    def was_ready_before(self, timestamp: float) -> bool:
        return False
