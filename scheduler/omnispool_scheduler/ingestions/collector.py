"""Writing the outputs of ended jobs from their committed results, and the summary."""

import json
import tempfile
import time
from itertools import chain, islice
from pathlib import Path

from omnispool.errors import PermanentFault
from omnispool.formats.exports import as_csv
from omnispool.formats.table import FORMATS
from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.ingestions import Ingestion
from omnispool.store.ingestions import items as store
from omnispool.store.ingestions.batches import expire_batch
from omnispool.store.ingestions.outcomes import outcomes
from omnispool_scheduler.batches.result_files import write_result_files
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_writer import write_own_file, write_results

MAX_FAILURES_IN_SUMMARY = 1000
_BATCH = 200


def collect(context: IngestionContext, spec: IngestionSpec) -> bool:
    """Takes in one batch of ended jobs, and says whether more may be waiting."""
    if spec.batch and not spec.batch.has_expired and time.time() > spec.batch.expires_at:
        expire_batch(context.database, spec)
    ended, more = store.ended_items(context.database, spec, _BATCH)
    if ended:
        # Written before they are counted. After a crash they are only written again.
        write_results(context, spec, ended)
        store.settle_items(context.database, spec, ended)
    if summary := store.summary_to_write(context.database, spec):
        try:
            if spec.batch and summary.status != "failed":
                write_result_files(context, spec)
            write_answers(context, spec, summary)
            write_summary(context, spec, summary)
        except PermanentFault as fault:
            store.conclude(context.database, summary, fault)
        else:
            store.conclude(context.database, summary, None)
    return more


def write_summary(context: IngestionContext, spec: IngestionSpec, ingestion: Ingestion) -> None:
    """Writes the ingestion's counts and first failures under its output prefix."""
    if spec.summary_uri is None:
        return
    failed = (
        outcomes(context.database, ingestion, ("failed", "invalid"))
        if ingestion.counts.failed
        else []
    )
    summary = ingestion.model_dump(mode="json", exclude={"finished_at", "listing", "setback"})
    summary["failures"] = [
        outcome.model_dump(include={"uri", "line", "job_id", "error"})
        for outcome in islice(chain.from_iterable(failed), MAX_FAILURES_IN_SUMMARY)
    ]
    content = json.dumps(summary, indent=1, ensure_ascii=False).encode()
    write_own_file(context, spec, spec.summary_uri, content, FORMATS["json"].content_type)


def write_answers(context: IngestionContext, spec: IngestionSpec, ingestion: Ingestion) -> None:
    """Writes the export as CSV under the output prefix, if the ingestion has questions.

    A run that was cut short does not, since it would replace an earlier run's whole table.
    """
    if spec.answers_uri is None or ingestion.status != "completed":
        return
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as file:
        file.writelines(as_csv(ingestion, outcomes(context.database, ingestion)))
        file.flush()
        write_own_file(context, spec, spec.answers_uri, Path(file.name), "text/csv; charset=utf-8")
