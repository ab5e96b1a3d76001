"""One round over the ingestions that have work."""

from collections.abc import Callable

import structlog

from omnispool.errors import Outage
from omnispool.ingestions.spec import Plan
from omnispool.store.ingestions.items import plans_with_work
from omnispool_scheduler.ingestions.context import Context

log = structlog.get_logger()


def tend(context: Context, step: Callable[[Context, Plan], bool], only: str | None = None) -> bool:
    """Run `step` for each ingestion, or each with the status `only`. True if one has more to do."""
    more = False
    for plan, status in plans_with_work(context.database):
        try:
            more |= only in (None, status) and step(context, plan)
        except Outage:
            raise
        except Exception:  # one ingestion must not hold up the others
            log.exception("an ingestion's step failed", ingestion_id=plan.id)
    return more
