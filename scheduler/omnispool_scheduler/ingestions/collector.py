"""Writing the outputs of ended jobs from their committed results, and the summary."""

import json
import tempfile
import time
from functools import partial
from itertools import chain, islice
from pathlib import Path

from omnispool.errors import Code, PermanentFault
from omnispool.formats.exports import as_csv
from omnispool.formats.table import FORMATS
from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.ingestions import Ingestion
from omnispool.store.ingestions import items as store
from omnispool.store.ingestions.batches import expire_batch
from omnispool.store.ingestions.outcomes import outcomes
from omnispool.store.ingestions.records import rename_summary
from omnispool_scheduler.ingestions.batch_results import write_result_files
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_guard import Output
from omnispool_scheduler.ingestions.output_writer import write_own_file, write_results
from omnispool_scheduler.ingestions.unmarked_outputs import is_stored_summary, is_stored_table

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
            if not write_summary(context, spec, summary):
                return True
        except PermanentFault as fault:
            store.conclude(context.database, summary, fault)
        else:
            store.conclude(context.database, summary, None)
    return more


def write_summary(context: IngestionContext, spec: IngestionSpec, ingestion: Ingestion) -> bool:
    """Writes the ingestion's counts and first failures under its output prefix.

    Returns False if a user's file has its name. It then has another, and is to be written again.
    """
    if spec.summary_uri is None:
        return True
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
    kind, is_ours = FORMATS["json"].content_type, partial(is_stored_summary, spec)
    try:
        write_own_file(context, spec, Output(spec.summary_uri, kind, is_ours), content)
    except PermanentFault as fault:
        if fault.code != Code.OUTPUT_EXISTS or spec.shares_output:
            raise
        rename_summary(context.database, spec.id)
        return False
    return True


def write_answers(context: IngestionContext, spec: IngestionSpec, ingestion: Ingestion) -> None:
    """Writes the export as CSV under the output prefix, if the ingestion has questions.

    A run that was cut short does not, since it would replace an earlier run's whole table.
    """
    if spec.answers_uri is None or ingestion.status != "completed":
        return
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as file:
        file.writelines(as_csv(ingestion, outcomes(context.database, ingestion)))
        file.flush()
        is_ours = partial(is_stored_table, context, spec)
        output = Output(spec.answers_uri, "text/csv; charset=utf-8", is_ours)
        write_own_file(context, spec, output, Path(file.name))
