"""The pages on which admins manage keys, and see what owners have used."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BeforeValidator

from omnispool.errors import Refusal
from omnispool.schemas.usage import UsageRow
from omnispool.store import key_changes, keys
from omnispool.store.usage import AMOUNTS, read_usage
from omnispool_api.account_routes import days_of_usage, make_key
from omnispool_api.dashboard.addresses import page_links
from omnispool_api.dashboard.notices import Banner, report
from omnispool_api.dashboard.rendering import page
from omnispool_api.dashboard.sessions import SignedInAdmin, read_form
from omnispool_api.http.threads import from_database
from omnispool_api.services import AppServices

router = APIRouter()

Day = Annotated[date | None, BeforeValidator(lambda text: text or None)]
_PAGE_SIZE = 50


@router.get("/keys")
async def keys_page(
    services: AppServices, _admin: SignedInAdmin, request: Request, owner: str = "", after: str = ""
) -> Response:
    found = await from_database(keys.page_of_keys, services.database, owner, _PAGE_SIZE, after)
    links = page_links(request, found.last_id if found.has_more else None)
    return page(request, "keys", keys=found.data, owner=owner, links=links)


@router.get("/keys/new")
async def new_key_page(_admin: SignedInAdmin, request: Request) -> Response:
    return page(request, "new_key", form={}, made=None, problem=None)


def _key_fields(form: dict[str, str]) -> dict[str, Any]:
    as_they_are = ("scope", "max_priority", "requests_per_minute", "max_backlog")
    fields: dict[str, Any] = {name: form[name] for name in as_they_are if name in form}
    fields |= {"owner": form.get("owner", "").strip()}
    fields |= {flag: flag in form for flag in ("admin", "metrics")}
    for name in ("sources", "outputs"):
        # A comma separates two folders only before `s3://`, since a name may contain one.
        folders = re.split(r"\n|,(?=\s*s3://)", form.get(name, ""))
        fields[name] = [folder.strip() for folder in folders if folder.strip()] or None
    # An empty outputs field means "nowhere". In the API, None would default to the sources.
    if fields["sources"]:
        fields["outputs"] = fields["outputs"] or []
    if "expires_on" in form:
        fields["expires_at"] = f"{form['expires_on']}T{form.get('expiry_time', '00:00')}Z"
    return fields


@router.post("/keys/new")
async def create_key(services: AppServices, _admin: SignedInAdmin, request: Request) -> Response:
    form = await read_form(request)
    fields = _key_fields(form)
    try:
        made = await make_key(services, fields)
    except Refusal as refusal:
        return page(
            request, "new_key", refusal.status, form=form, made=None, problem=refusal.message
        )
    return page(request, "new_key", 201, form={}, made=made, problem=None)


@router.post("/keys/{key_id}/revoke")
async def revoke_key(
    services: AppServices, _admin: SignedInAdmin, request: Request, key_id: str
) -> Response:
    await from_database(key_changes.revoke_key, services.database, key_id)
    notice = Banner(
        "good", f"Revoked {key_id}. Its watches are paused, and its other work goes on."
    )
    return report(request, notice, "/keys")


def _sums(rows: list[UsageRow], group_of: Callable[[UsageRow], Hashable]) -> dict[Any, Any]:
    sums: defaultdict[Any, Counter[str]] = defaultdict(Counter)
    for row in rows:
        sums[group_of(row)].update({name: getattr(row, name) for name in AMOUNTS})
    return dict(sorted(sums.items()))


@router.get("/usage")
async def usage_page(
    services: AppServices,
    _admin: SignedInAdmin,
    request: Request,
    first: Annotated[Day, Query(alias="from")] = None,
    last: Annotated[Day, Query(alias="to")] = None,
    owner: str = "",
) -> Response:
    first, last = days_of_usage(first, last)
    rows = await from_database(read_usage, services.database, owner or None, first, last)
    return page(
        request,
        "usage",
        first=first,
        last=last,
        owner=owner,
        by_owner=_sums(rows, lambda row: (row.owner, row.model)),
        by_day=_sums(rows, lambda row: row.day),
    )
