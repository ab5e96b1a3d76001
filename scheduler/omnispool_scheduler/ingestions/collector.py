"""Writing the outputs of an ingestion's ended jobs, and ending the ingestion after the last."""

from omnispool.errors import PermanentFault
from omnispool.ingestions.spec import IngestionSpec
from omnispool.store.ingestions import items as store
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.output_writer import write_results
from omnispool_scheduler.ingestions.sources.kinds import source_of
from omnispool_scheduler.ingestions.summary_files import write_summary

_BATCH = 200
_ROWS_OF_A_QUICK_END = 10_000


def collect(context: IngestionContext, spec: IngestionSpec) -> bool:
    """Collects some of the ingestion's ended jobs. Returns True if more may be waiting."""
    source_of(context, spec).enforce_deadline()
    ended, more = store.ended_items(context.database, spec, _BATCH)
    if ended:
        # Outputs are written before their items are counted as done, so a crash in between only
        # causes them to be written again.
        write_results(context, spec, ended)
        store.settle_items(context.database, spec, ended)
    return _conclude(context, spec, is_slow=False) or more


def conclude_slowly(context: IngestionContext, spec: IngestionSpec) -> bool:
    """Ends an ingestion whose final files are slow to write, without blocking `collect`."""
    return _conclude(context, spec, is_slow=True)


def _conclude(context: IngestionContext, spec: IngestionSpec, is_slow: bool) -> bool:
    summary = store.summary_to_write(context.database, spec)
    if summary is None:
        return False
    rows = summary.chosen.objects + summary.counts.skipped
    if is_slow != (rows > _ROWS_OF_A_QUICK_END or spec.request.clips is not None):
        return False
    try:
        source_of(context, spec).finish(summary)
        if not write_summary(context, spec, summary):
            return True
    except PermanentFault as fault:
        store.conclude(context.database, summary, fault)
    else:
        store.conclude(context.database, summary, None)
    return False
