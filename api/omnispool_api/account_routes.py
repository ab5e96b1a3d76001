"""The routes for API keys, webhook secrets, usage and the erasure of owners."""

from dataclasses import asdict
from datetime import UTC, date, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from omnispool.errors import Code, Refusal
from omnispool.ids import new_api_secret
from omnispool.jobs.rights import admit_key_request, parse_key_changes
from omnispool.jobs.validation import parse_model
from omnispool.schemas.keys import Key, KeyChanges, KeyPage, KeyRequest, NewKey, OwnerState
from omnispool.schemas.usage import UsageList
from omnispool.store import key_changes, keys
from omnispool.store.erasure import owners
from omnispool.store.usage import page_of_usage
from omnispool_api.auth import Admin, Caller, VisibleOwner, owner_to_show
from omnispool_api.http.bodies import read_json
from omnispool_api.http.parameters import (
    After,
    Id,
    Owner,
    PageSize,
)
from omnispool_api.http.request_schemas import json_body
from omnispool_api.http.threads import from_database
from omnispool_api.services import AppServices, Services

router = APIRouter()

_DEFAULT_USAGE_DAYS = 30


@router.post("/v1/keys", tags=["keys"], status_code=201, openapi_extra=json_body(KeyRequest))
async def create_key(
    services: AppServices, admin: Admin, request: Request, reply: Response
) -> NewKey:
    """Make a key, for admins. Its secret is in `key`, and cannot be shown again."""
    reply.headers["Cache-Control"] = "no-store"
    return await make_key(services, await read_json(request, services, admin.owner))


async def make_key(services: Services, fields: Any) -> NewKey:
    wanted = parse_model(KeyRequest, fields)
    options, secret = admit_key_request(wanted, services.settings).model_dump(), new_api_secret()
    made = await from_database(keys.create_key, services.database, secret, **options)
    return NewKey(**asdict(made), key=secret)


@router.get("/v1/keys", tags=["keys"])
async def list_keys(
    services: AppServices,
    _admin: Admin,
    owner: Owner = "",
    limit: PageSize = 1000,
    after: After = "",
) -> KeyPage:
    """List keys newest first, without their secrets. It is for admins."""
    return await from_database(keys.page_of_keys, services.database, owner, limit, after)


@router.patch("/v1/keys/{id}", tags=["keys"], openapi_extra=json_body(KeyChanges))
async def update_key(services: AppServices, admin: Admin, request: Request, key_id: Id) -> Key:
    """Change a key's rights or limits, for admins. Null puts a field back to its default."""
    changes = parse_key_changes(await read_json(request, services, admin.owner))
    changed = await from_database(
        key_changes.update_key, services.database, services.settings, key_id, changes
    )
    return Key(**asdict(changed))


@router.delete("/v1/keys/{id}", tags=["keys"], status_code=204)
async def revoke_key(services: AppServices, _admin: Admin, key_id: Id) -> None:
    """Revoke a key, for admins. Its watches pause, and its other work goes on."""
    await from_database(key_changes.revoke_key, services.database, key_id)


@router.get("/v1/owners/{owner:path}", tags=["keys"])
async def get_owner(services: AppServices, _admin: Admin, owner: str) -> OwnerState:
    """See whether an owner's erasure is done, for admins."""
    return await from_database(owners.owner_state, services.database, owner)


@router.delete("/v1/owners/{owner:path}", tags=["keys"], status_code=202)
async def erase_owner(services: AppServices, admin: Admin, owner: str) -> OwnerState:
    """Erase all of an owner's data except the totals of usage, for admins."""
    return await from_database(owners.begin_erasing, services.database, owner, admin.id)


@router.get("/v1/webhook-secret", tags=["webhooks"])
async def get_webhook_secret(
    services: AppServices, key: Caller, reply: Response, owner: Owner = ""
) -> dict[str, str]:
    """Get the secret that signs the webhooks of this key's owner."""
    reply.headers["Cache-Control"] = "no-store"
    owner = owner_to_show(key, owner) or key.owner
    return {"secret": await from_database(keys.webhook_secret, services.database, owner)}


@router.post("/v1/webhook-secret", tags=["webhooks"])
async def replace_webhook_secret(
    services: AppServices, key: Caller, reply: Response, owner: Owner = ""
) -> dict[str, str]:
    """Replace the secret that signs webhooks, for example after a key has leaked."""
    reply.headers["Cache-Control"] = "no-store"
    owner = owner_to_show(key, owner) or key.owner
    return {"secret": await from_database(keys.replace_webhook_secret, services.database, owner)}


@router.get("/v1/usage", tags=["usage"])
async def get_usage(
    services: AppServices,
    visible_owner: VisibleOwner,
    first: Annotated[date | None, Query(alias="from", description="The first day, in UTC.")] = None,
    last: Annotated[date | None, Query(alias="to", description="The last day.")] = None,
    after: After = "",
) -> UsageList:
    """Get a row for each day, owner and model. By default, those of the last 30 days."""
    first, last = days_of_usage(first, last)
    return await from_database(page_of_usage, services.database, visible_owner, first, last, after)


def days_of_usage(first: date | None, last: date | None) -> tuple[date, date]:
    """Returns the dates of a usage report: by default the last 30 days, up to today."""
    if first and last and first > last:
        raise Refusal(Code.INVALID_REQUEST, "`from` is after `to`.", param="from")
    last = last or datetime.now(UTC).date()
    return first or date.fromordinal(max(1, last.toordinal() - _DEFAULT_USAGE_DAYS + 1)), last
