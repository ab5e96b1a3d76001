"""The two files that cover a whole ingestion: its summary and its table of answers."""

import hashlib
import json
import tempfile
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.formats.table import FORMATS
from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.ingestions import Ingestion
from omnispool.storage.objects import ExistingOutput
from omnispool.store.ingestions.exporting import export
from omnispool.store.ingestions.outcomes import outcomes
from omnispool.store.ingestions.records import completed_under, rename_summary
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_guard import Output, parsed_json
from omnispool_scheduler.ingestions.output_writer import write_own_file

MAX_FAILURES_IN_SUMMARY = 1000
# Summaries that release 0.2.0 wrote have `extra_formats`. They are in users' buckets, where no
# migration reaches them.
_SUMMARY_FIELDS = {*Ingestion.model_fields, "failures", "extra_formats"}
_NOT_IN_A_SUMMARY = {"finished_at", "listing", "setback", "estimate"}
_TABLES_COMPARED = 3


def write_summary(context: IngestionContext, spec: IngestionSpec, ingestion: Ingestion) -> bool:
    """Writes the ingestion's counts and first failures under its output prefix.

    If a user's file has the summary's name, the summary is given another name and False is
    returned. The caller then has to reload the ingestion and call again.
    """
    if spec.summary_uri is None:
        return True
    failed = (
        outcomes(context.database, ingestion, ("failed", "invalid"))
        if ingestion.counts.failed
        else []
    )
    summary = ingestion.model_dump(mode="json", exclude=_NOT_IN_A_SUMMARY)
    summary["failures"] = [
        outcome.model_dump(include={"uri", "shard", "line", "job_id", "error"})
        for outcome in islice(chain.from_iterable(failed), MAX_FAILURES_IN_SUMMARY)
    ]
    is_ours = partial(_is_stored_summary, spec)
    output = Output(spec.summary_uri, FORMATS["json"].content_type, is_ours)
    try:
        write_own_file(context, spec, output, _encode_summary(summary))
    except PermanentFault as fault:
        if fault.code != Code.OUTPUT_EXISTS or spec.shares_output:
            raise
        rename_summary(context.database, spec.id)
        return False
    return True


def write_answers(context: IngestionContext, spec: IngestionSpec, ingestion: Ingestion) -> None:
    """Writes the export as CSV under the output prefix, if the ingestion has questions.

    A cancelled or failed ingestion writes none, since its partial table would replace an earlier
    run's complete one.
    """
    if spec.answers_uri is None or ingestion.status != "completed":
        return
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(export(context.database, ingestion, "csv", "objects"))
        file.flush()
        is_ours = partial(_is_stored_table, context, spec)
        output = Output(spec.answers_uri, "text/csv; charset=utf-8", is_ours)
        write_own_file(context, spec, output, Path(file.name))


def _encode_summary(summary: dict[str, Any]) -> bytes:
    return json.dumps(summary, indent=1, ensure_ascii=False).encode(errors="replace")


def _is_stored_summary(spec: IngestionSpec, existing: ExistingOutput) -> bool:
    """Says whether the object is a summary of this owner's, in exactly the layout written here.

    The counts cannot be compared, since a summary may date from any moment of its ingestion.
    """
    summary = parsed_json(existing)
    return (
        isinstance(summary, dict)
        and summary.get("owner") == spec.owner
        and {"id", "counts", "failures"} <= summary.keys() <= _SUMMARY_FIELDS
        and _encode_summary(summary) == existing.content
    )


def _is_stored_table(
    context: IngestionContext, spec: IngestionSpec, existing: ExistingOutput
) -> bool:
    """Says whether the object is the export of one of the latest ingestions with this output."""
    for earlier in completed_under(context.database, spec, _TABLES_COMPARED):
        digest = hashlib.sha256()
        for part in export(context.database, earlier, "csv", "objects"):
            digest.update(part)
        if digest.hexdigest() == existing.sha256:
            return True
    return False
