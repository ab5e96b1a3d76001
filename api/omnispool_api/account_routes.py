"""What a product needs to serve its own customers: their keys, and what they have used."""

from dataclasses import asdict
from datetime import UTC, date, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from omnispool.errors import Code, Refusal
from omnispool.ids import new_api_secret
from omnispool.jobs.rights import admit_key_request
from omnispool.jobs.validation import parse_model
from omnispool.schemas.keys import KeyPage, KeyRequest, NewKey
from omnispool.schemas.usage import UsageList
from omnispool.store import keys
from omnispool.store.usage import read_usage
from omnispool_api.auth import Admin, Caller, owner_to_show
from omnispool_api.http.bodies import read_json
from omnispool_api.http.parameters import (
    After,
    Id,
    Owner,
    PageSize,
    refuse_unknown_parameters,
)
from omnispool_api.http.request_schemas import json_body
from omnispool_api.http.threads import from_database
from omnispool_api.services import AppServices, Services

router = APIRouter()

_USUAL_DAYS = 30


@router.post("/v1/keys", tags=["keys"], status_code=201, openapi_extra=json_body(KeyRequest))
async def create_key(
    services: AppServices, admin: Admin, request: Request, reply: Response
) -> NewKey:
    """Make a key, for admins. Its secret is in `key`, and cannot be shown again."""
    reply.headers["Cache-Control"] = "no-store"
    return await make_key(services, await read_json(request, services, admin.owner))


async def make_key(services: Services, fields: Any) -> NewKey:
    """Checks a request for a key, and makes it."""
    wanted = parse_model(KeyRequest, fields)
    options, secret = admit_key_request(wanted, services.settings).model_dump(), new_api_secret()
    made = await from_database(keys.create_key, services.database, secret, **options)
    return NewKey(**asdict(made), key=secret)


@router.get("/v1/keys", tags=["keys"])
async def list_keys(
    services: AppServices,
    _admin: Admin,
    request: Request,
    owner: Owner = "",
    limit: PageSize = 1000,
    after: After = "",
) -> KeyPage:
    """List keys newest first, without their secrets. It is for admins."""
    refuse_unknown_parameters(request, ("owner", "limit", "after"))
    return await from_database(keys.page_of_keys, services.database, owner, limit, after)


@router.delete("/v1/keys/{id}", tags=["keys"], status_code=204)
async def revoke_key(services: AppServices, _admin: Admin, key_id: Id) -> None:
    """Refuse a key from now on, for admins. Its owner's work stays, and goes on."""
    await from_database(keys.revoke_key, services.database, key_id)


@router.get("/v1/usage", tags=["usage"])
async def get_usage(
    services: AppServices,
    key: Caller,
    request: Request,
    first: Annotated[date | None, Query(alias="from", description="The first day, in UTC.")] = None,
    last: Annotated[date | None, Query(alias="to", description="The last day.")] = None,
    owner: Owner = "",
) -> UsageList:
    """Get a row for each day, owner and model. By default, those of the last 30 days."""
    refuse_unknown_parameters(request, ("from", "to", "owner"))
    visible_owner, days = owner_to_show(key, owner), days_of_usage(first, last)
    return UsageList(data=await from_database(read_usage, services.database, visible_owner, *days))


def days_of_usage(first: date | None, last: date | None) -> tuple[date, date]:
    """Returns the first and the last day, with the usual ones for those that are not given."""
    if first and last and first > last:
        raise Refusal(Code.INVALID_REQUEST, "`from` is after `to`.", param="from")
    last = last or datetime.now(UTC).date()
    return first or date.fromordinal(max(1, last.toordinal() - _USUAL_DAYS + 1)), last
