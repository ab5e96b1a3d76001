"""The pages on which admins manage keys."""

import re
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from omnispool.store import key_changes, keys
from omnispool_api.account_routes import make_key
from omnispool_api.dashboard.addresses import page_links
from omnispool_api.dashboard.notices import Banner, report
from omnispool_api.dashboard.rendering import page
from omnispool_api.dashboard.sessions import SignedInAdmin, read_form
from omnispool_api.http.threads import from_database
from omnispool_api.services import AppServices

router = APIRouter()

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
    return page(request, "new_key")


def _key_fields(form: dict[str, str]) -> dict[str, Any]:
    as_they_are = ("scope", "max_priority", "requests_per_minute", "max_backlog")
    fields: dict[str, Any] = {name: form[name] for name in as_they_are if name in form}
    fields |= {"owner": form.get("owner", "").strip()}
    fields |= {flag: flag in form for flag in ("admin", "metrics")}
    for name in ("sources", "outputs"):
        # Split at a comma only if `s3://` follows, since a folder's name may contain commas.
        folders = re.split(r"\n|,(?=\s*s3://)", form.get(name, ""))
        fields[name] = [folder.strip() for folder in folders if folder.strip()] or None
    # In the form, an empty `outputs` means that the key may write nowhere. Pass [] for that, since
    # None would let the key write to its `sources`.
    if fields["sources"]:
        fields["outputs"] = fields["outputs"] or []
    if "expires_on" in form:
        fields["expires_at"] = f"{form['expires_on']}T{form.get('expiry_time', '00:00')}Z"
    return fields


@router.post("/keys/new")
async def create_key(services: AppServices, _admin: SignedInAdmin, request: Request) -> Response:
    made = await make_key(services, _key_fields(await read_form(request)))
    shown = {"owner": made.owner, "key": made.key}
    return JSONResponse(shown, 201, {"Cache-Control": "no-store"})


@router.post("/keys/{key_id}/revoke")
async def revoke_key(
    services: AppServices, _admin: SignedInAdmin, request: Request, key_id: str
) -> Response:
    await from_database(key_changes.revoke_key, services.database, key_id)
    notice = Banner(
        "good", f"Revoked {key_id}. Its watches are paused, and its other work goes on."
    )
    return report(request, notice, "/keys")
