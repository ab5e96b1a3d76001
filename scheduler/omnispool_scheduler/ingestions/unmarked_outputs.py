"""Recognising an output that has no mark, by comparing it with what the database still holds.

Outputs lack a mark if they are older than marks, or were copied by a tool that drops metadata.
"""

import hashlib
import json
from contextlib import suppress
from typing import Any

from omnispool.formats.exports import as_csv
from omnispool.formats.options import Origin, RenderOptions
from omnispool.formats.table import FORMATS, render_stored
from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.ingestions import Ingestion
from omnispool.schemas.requests import SubtitleOptions
from omnispool.storage.objects import ExistingOutput
from omnispool.storage.uris import without_secrets
from omnispool.store.ingestions import outputs
from omnispool.store.ingestions.outcomes import outcomes
from omnispool.store.ingestions.records import completed_under
from omnispool.store.jobs.results import load_results
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.rendering import render

# Summaries that release 0.2.0 stored have `extra_formats`.
_SUMMARY_FIELDS = {*Ingestion.model_fields, "failures", "extra_formats"}
_TABLES_COMPARED = 3


def options_for(source: str, job_id: str, metadata: Any, layout: SubtitleOptions) -> RenderOptions:
    """Returns the options with which a job's output is rendered."""
    origin = Origin(source=without_secrets(source), job=job_id, metadata=metadata)
    return RenderOptions(subtitles=layout, recording=source, origin=origin)


def is_stored_result(
    context: IngestionContext,
    spec: IngestionSpec,
    uri: str,
    source: str,
    file_format: str,
    existing: ExistingOutput,
) -> bool:
    """Says whether the object is the result of a job that may have been written to it."""
    for job in outputs.possible_writers(context.database, spec.owner, uri, source):
        result_json = load_results(context.database, [job.id]).get(job.id)
        if result_json is None:
            continue
        for layout in job.layouts if FORMATS[file_format].is_subtitles else [SubtitleOptions()]:
            options = options_for(job.source, job.id, job.metadata, layout)
            content = render(render_stored, result_json, file_format, options.model_dump_json())
            if hashlib.sha256(content).hexdigest() == existing.sha256:
                return True
        # Today's JSON may have more fields than were written, which the stored result lacks too.
        origin = options.model_dump()["origin"]
        if file_format == "json" and _parsed(existing) == json.loads(result_json) | origin:
            return True
    return False


def is_stored_summary(spec: IngestionSpec, existing: ExistingOutput) -> bool:
    """Says whether the object is a summary of this owner's, laid out exactly as we write one.

    Its counts cannot be compared, since it may be from any moment of its ingestion.
    """
    summary = _parsed(existing)
    return (
        isinstance(summary, dict)
        and summary.get("owner") == spec.owner
        and {"id", "counts", "failures"} <= summary.keys() <= _SUMMARY_FIELDS
        and json.dumps(summary, indent=1, ensure_ascii=False).encode(errors="replace")
        == existing.content
    )


def is_stored_table(
    context: IngestionContext, spec: IngestionSpec, existing: ExistingOutput
) -> bool:
    """Says whether the object is the export of one of the latest ingestions with this output."""
    for earlier in completed_under(context.database, spec, _TABLES_COMPARED):
        digest = hashlib.sha256()
        for text in as_csv(earlier, outcomes(context.database, earlier)):
            digest.update(text.encode())
        if digest.hexdigest() == existing.sha256:
            return True
    return False


def _parsed(existing: ExistingOutput) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(existing.content or b"")
    return None
