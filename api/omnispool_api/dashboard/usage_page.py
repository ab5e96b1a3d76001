"""The page on which admins see what owners have used."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from datetime import date
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BeforeValidator

from omnispool.formats.exports import csv_lines
from omnispool.schemas.usage import UsageRow
from omnispool.store.usage import AMOUNTS, read_usage
from omnispool_api.account_routes import days_of_usage
from omnispool_api.dashboard.rendering import page
from omnispool_api.dashboard.sessions import SignedInAdmin
from omnispool_api.http.threads import from_database
from omnispool_api.services import AppServices

router = APIRouter()

Day = Annotated[date | None, BeforeValidator(lambda text: text or None)]


def _sums(rows: list[UsageRow], group_of: Callable[[UsageRow], Hashable]) -> dict[Any, Any]:
    sums: defaultdict[Any, Counter[str]] = defaultdict(Counter)
    for row in rows:
        sums[group_of(row)].update({name: getattr(row, name) for name in AMOUNTS})
    return dict(sorted(sums.items()))


def _as_csv(rows: list[UsageRow], name: str) -> Response:
    text = csv_lines([UsageRow.model_fields, *(row.model_dump().values() for row in rows)])
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return Response(text.encode("utf-8-sig"), headers=headers, media_type="text/csv")


@router.get("/usage")
async def usage_page(
    services: AppServices,
    _admin: SignedInAdmin,
    request: Request,
    first: Annotated[Day, Query(alias="from")] = None,
    last: Annotated[Day, Query(alias="to")] = None,
    owner: str = "",
    model: str = "",
    format: Literal["html", "csv"] = "html",
) -> Response:
    first, last = days_of_usage(first, last)
    of_all = await from_database(read_usage, services.database, owner or None, first, last)
    rows = [row for row in of_all if model in ("", row.model)]
    if format == "csv":
        return _as_csv(rows, f"usage {first} to {last}.csv")
    return page(
        request,
        "usage",
        filters={"owner": owner, "model": model, "from": first, "to": last},
        models=sorted({*(row.model for row in of_all), model} - {""}),
        by_owner=_sums(rows, lambda row: (row.owner, row.model)),
        by_day=_sums(rows, lambda row: row.day),
    )
