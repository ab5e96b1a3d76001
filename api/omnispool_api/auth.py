"""Authentication by API key, and the dependencies that check a key's rights."""

from typing import Annotated

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from omnispool.errors import Code, Refusal
from omnispool.store.jobs.queries import check_made_by
from omnispool.store.keys import ApiKey, find_key
from omnispool_api.http.parameters import Id, Owner
from omnispool_api.http.threads import from_database
from omnispool_api.services import AppServices, Services

_bearer = HTTPBearer(auto_error=False, description="A key from `omnispool keys create`.")


def unauthorized(message: str) -> Refusal:
    return Refusal(Code.UNAUTHORIZED, message, status=401)


def admit_key(services: Services, key: ApiKey | None) -> ApiKey:
    """Returns the key if it is valid and within its rate limit, and refuses the request if not."""
    if key is None:
        raise unauthorized("This API key is not known. Make one with: omnispool keys create")
    if key.revoked_at:
        raise unauthorized("This API key has been revoked. Ask the operator for a new one.")
    if key.has_expired:
        raise unauthorized("This API key has expired. Ask for a new one.")
    limit = key.requests_per_minute
    services.rate_limiter.spend(
        key.id, services.settings.requests_per_minute if limit is None else limit
    )
    return key


Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


async def authenticate(services: AppServices, credentials: Credentials) -> ApiKey:
    if credentials is None:
        raise unauthorized("Send an API key in the header `Authorization: Bearer KEY`.")
    # The key is not cached, so that revoking it takes effect at once.
    key = await from_database(find_key, services.database, credentials.credentials)
    return admit_key(services, key)


# This also admits keys with a `scope`. A route that uses it must restrict such a key to the jobs
# and uploads that the key created.
AnyCaller = Annotated[ApiKey, Depends(authenticate)]


def out_of_scope(message: str) -> Refusal:
    return Refusal(Code.OUT_OF_SCOPE, f"This key has `scope: upload`, so {message}", status=403)


def refuse_scoped(key: ApiKey) -> ApiKey:
    if key.scope:
        raise out_of_scope("it may only upload files, and submit, read and cancel its own jobs.")
    return key


async def _without_a_scope(key: AnyCaller) -> ApiKey:
    return refuse_scoped(key)


Caller = Annotated[ApiKey, Depends(_without_a_scope)]


async def _follower_of_job(services: AppServices, key: AnyCaller, job_id: Id) -> ApiKey:
    if key.maker:
        await from_database(check_made_by, services.database, job_id, key.maker)
    return key


# For the routes that read or cancel the job in their path. A key with a `scope` is admitted only if
# it created that job.
JobFollower = Annotated[ApiKey, Depends(_follower_of_job)]


async def _require_admin(key: Caller) -> ApiKey:
    if not key.admin:
        raise Refusal(Code.ADMIN_ONLY, "Only an admin key may do this.", status=403)
    return key


Admin = Annotated[ApiKey, Depends(_require_admin)]


def owner_to_show(key: ApiKey, owner: str) -> str | None:
    """Returns the owner to filter by, or None (all owners) for an admin who names none."""
    if owner not in ("", key.owner) and not key.admin:
        message = "Only an admin key may name another owner."
        raise Refusal(Code.ADMIN_ONLY, message, param="owner", status=403)
    return owner or key.visible_owner


async def _visible_owner(key: Caller, owner: Owner = "") -> str | None:
    return owner_to_show(key, owner)


VisibleOwner = Annotated[str | None, Depends(_visible_owner)]
