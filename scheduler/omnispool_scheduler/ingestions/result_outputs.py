"""One output object of one item: a job's result, rendered in one format."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from omnispool.formats.options import Origin, RenderOptions
from omnispool.formats.table import FORMATS, render_stored
from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.requests import SubtitleOptions
from omnispool.storage.objects import ExistingOutput
from omnispool.storage.uris import without_secrets
from omnispool.store.ingestions.outputs import possible_writers
from omnispool.store.jobs.results import load_results
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_guard import (
    Output,
    Replaceable,
    check_replaceable,
    parsed_json,
    write_output,
)
from omnispool_scheduler.rendering import render


@dataclass
class ResultOutput:
    """One output. `check` and `write` are separate, so an item's formats are all checked first."""

    context: IngestionContext
    spec: IngestionSpec
    uri: str
    source: str
    file_format: str
    _replaces: Replaceable = "nothing"

    def check(self) -> None:
        """Raises `output_exists` if there is an object at `uri` that must not be replaced."""
        self._replaces = check_replaceable(self.context.objects, self.spec, self._output)

    def write(self, job_id: str, result_json: str, metadata: dict[str, Any]) -> None:
        options = _options(self.source, job_id, metadata, self.spec.request.subtitles)
        content = self._render(result_json, options)
        write_output(self.context.objects, self.spec, self._output, content, self._replaces)

    @property
    def _output(self) -> Output:
        return Output(self.uri, FORMATS[self.file_format].content_type, self._is_stored_result)

    def _render(self, result_json: str, options: RenderOptions) -> bytes:
        return render(render_stored, result_json, self.file_format, options.model_dump_json())

    def _is_stored_result(self, existing: ExistingOutput) -> bool:
        """Says whether the object equals the result of a job that may have been written to it."""
        database, is_subtitles = self.context.database, FORMATS[self.file_format].is_subtitles
        for job in possible_writers(database, self.spec.owner, self.uri, self.source):
            result_json = load_results(database, [job.id]).get(job.id)
            if result_json is None:
                continue
            for layout in job.layouts if is_subtitles else [SubtitleOptions()]:
                options = _options(job.source, job.id, job.metadata, layout)
                content = self._render(result_json, options)
                if hashlib.sha256(content).hexdigest() == existing.sha256:
                    return True
            # Rendering fills in fields that were added to results after this one was stored, so
            # a JSON output is also compared with the result just as it is stored.
            if self.file_format == "json":
                origin = options.model_dump()["origin"]
                if parsed_json(existing) == json.loads(result_json) | origin:
                    return True
        return False


def _options(source: str, job_id: str, metadata: Any, layout: SubtitleOptions) -> RenderOptions:
    origin = Origin(source=without_secrets(source), job=job_id, metadata=metadata)
    return RenderOptions(subtitles=layout, recording=source, origin=origin)
