"""Writing the outputs of ended jobs from their committed results, and the summary."""

import json
from functools import partial
from itertools import chain, islice

from omnispool.errors import PermanentFault
from omnispool.formats import CONTENT_TYPES, render
from omnispool.schemas.ingestions import Ingestion
from omnispool.schemas.results import Result
from omnispool.store.ingestions import items as store
from omnispool.store.ingestions.outcomes import outcomes
from omnispool.store.ingestions.plan import Plan
from omnispool.uris import S3Uri
from omnispool_worker.scheduler.ingestions.context import Context

MAX_FAILURES_IN_SUMMARY = 1000
_BATCH = 200


def collect(context: Context, plan: Plan) -> bool:
    """Whether more may be waiting."""
    if ended := store.ended_items(context.database, plan, _BATCH):
        # Written before they are counted. After a crash they are only written again.
        list(context.s3_calls.map(partial(_write_outputs, context, plan), ended))
        store.settle_items(context.database, plan, ended)
    if summary := store.summary_to_write(context.database, plan):
        try:
            write_summary(context, plan, summary)
        except PermanentFault as fault:
            store.conclude(context.database, summary, fault)
        else:
            store.conclude(context.database, summary, None)
    return len(ended) == _BATCH


def _write_outputs(context: Context, plan: Plan, ended: store.Ended) -> None:
    if ended.result is None or plan.request.output is None:
        return
    result = Result.model_validate(ended.result)
    try:
        for name in plan.request.formats:
            uri = S3Uri.parse(f"{plan.request.output}{ended.item.name}.{name}")
            context.objects.write(uri, render(result, name), CONTENT_TYPES[name])
    except PermanentFault as fault:
        store.fail_item(ended.item, fault)


def write_summary(context: Context, plan: Plan, ingestion: Ingestion) -> None:
    if plan.summary_uri is None:
        return
    failed = (
        outcomes(context.database, ingestion, ("failed", "invalid"))
        if ingestion.counts.failed
        else []
    )
    summary = ingestion.model_dump(mode="json", exclude={"finished_at", "listing"})
    summary["failures"] = [
        outcome.model_dump(include={"uri", "line", "job_id", "error"})
        for outcome in islice(chain.from_iterable(failed), MAX_FAILURES_IN_SUMMARY)
    ]
    content = json.dumps(summary, indent=1, ensure_ascii=False).encode()
    context.objects.write(S3Uri.parse(plan.summary_uri), content, CONTENT_TYPES["json"])
