"""GET /v1/search."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request

from omnispool.schemas.search import SearchPage
from omnispool.search.query import SearchQuery
from omnispool.store.jobs.queries import JobFilter
from omnispool.store.keys import ApiKey
from omnispool.store.search.pages import search
from omnispool_api.auth import Caller, owner_to_show
from omnispool_api.http.parameters import After, PageSize
from omnispool_api.jobs.filters import TAKES_METADATA, Filters
from omnispool_api.services import AppServices, Services

router = APIRouter()

Words = Annotated[str, Query(max_length=2000, description='Words, and "quoted phrases".')]


@router.get("/v1/search", tags=["search"], openapi_extra=TAKES_METADATA)
async def search_transcripts(
    services: AppServices,
    key: Caller,
    request: Request,
    q: Words,
    wanted: Filters,
    owner: Annotated[str, Query(description="For admins. Default: the key's own.")] = "",
    limit: PageSize = 50,
    after: After = "",
) -> SearchPage:
    """Find where something is said, the newest job first. It takes the filters of /v1/jobs."""
    return await find_hits(services, request, key, owner, q, wanted, limit, after)


async def find_hits(
    services: Services,
    request: Request,
    key: ApiKey,
    owner: str,
    words: str,
    wanted: JobFilter,
    limit: int,
    after: str,
) -> SearchPage:
    """Searches one owner's transcripts: the key's own, unless an admin names another."""
    owner, query = owner_to_show(key, owner) or key.owner, SearchQuery.parse(words)
    find = partial(search, services.database, owner, query, wanted, limit, after)
    return await services.search_turns.run(request, key.owner, find)
