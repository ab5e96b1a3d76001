"""The dashboard's overview and workers pages, which are for admins."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Request, Response

from omnispool.store import statistics
from omnispool.store.ingestions.browsing import ingestions_with_failures, open_ingestions
from omnispool.store.minutes import history
from omnispool.store.schedulers import has_scheduler
from omnispool.store.workers import known_workers
from omnispool_api.dashboard.addresses import go_to
from omnispool_api.dashboard.charts import charts
from omnispool_api.dashboard.diagnosis import diagnose
from omnispool_api.dashboard.rendering import page
from omnispool_api.dashboard.sessions import SignedIn, SignedInAdmin
from omnispool_api.dashboard.worker_rows import worker_rows
from omnispool_api.http.threads import from_database
from omnispool_api.services import AppServices, Services

router = APIRouter()

Period = Literal["hour", "day", "week"]
_INTERVALS: dict[Period, tuple[int, int]] = {"hour": (60, 1), "day": (72, 20), "week": (84, 120)}


async def overview(
    services: AppServices, session: SignedIn, request: Request, period: Period = "hour"
) -> Response:
    if not session.key.admin:
        return go_to("/jobs")
    database = services.database
    backlogs, failures, down = await asyncio.gather(
        from_database(statistics.backlogs, database),
        from_database(statistics.failures_by_cause, database),
        services.unreachable(),
    )
    workers = await from_database(known_workers, database)
    for worker in workers:
        if worker.is_alive:
            backlogs.setdefault(worker.model, statistics.Backlog())
    banners = diagnose(
        backlogs,
        workers,
        down,
        await from_database(has_scheduler, database),
        await from_database(open_ingestions, database),
    )
    intervals = await from_database(history, database, *_INTERVALS[period])
    return page(
        request,
        "overview",
        banners=banners,
        backlogs=dict(sorted(backlogs.items())),
        workers=workers,
        period=period,
        periods=list(_INTERVALS),
        minutes_a_bar=_INTERVALS[period][1],
        charts=charts(intervals, await from_database(history, database, 2, 1)),
        failures=failures,
        failing_ingestions=await from_database(ingestions_with_failures, database),
        model_to_start=_model_to_start(services),
    )


@router.get("/workers")
async def workers_page(services: AppServices, _admin: SignedInAdmin, request: Request) -> Response:
    rows = worker_rows(await from_database(known_workers, services.database))
    return page(request, "workers", rows=rows, model_to_start=_model_to_start(services))


def _model_to_start(services: Services) -> str:
    """Returns the model to suggest for a new worker: the default, or one that runs anywhere."""
    return next(iter(services.settings.models), "whisper-base")
