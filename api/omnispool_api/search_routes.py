"""GET /v1/search."""

from functools import partial
from typing import Annotated

from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, Request

from omnispool.embeddings.models import check_has_a_worker, embedding_models
from omnispool.errors import Code, Refusal
from omnispool.models.catalogue import Modality
from omnispool.schemas.search import SearchBy, SearchPage
from omnispool.search.query import SearchQuery
from omnispool.store.jobs.queries import JobFilter
from omnispool.store.keys import ApiKey
from omnispool.store.search.pages import search
from omnispool.store.vectors.search import search_nearest
from omnispool.store.vectors.table import require_vectors
from omnispool.store.workers import ready_counts
from omnispool_api.auth import Caller, owner_to_show
from omnispool_api.http.parameters import After, PageSize
from omnispool_api.http.threads import from_database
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
    by: Annotated[SearchBy, Query(description="The last two need jobs with `embed`.")] = "words",
    owner: Annotated[str, Query(description="For admins. Default: the key's own.")] = "",
    limit: PageSize = 50,
    after: After = "",
) -> SearchPage:
    """Find where something is said or shown. It takes the filters of /v1/jobs."""
    return await find_hits(services, request, key, owner, q, wanted, limit, after, by)


async def find_hits(
    services: Services,
    request: Request,
    key: ApiKey,
    owner: str,
    words: str,
    wanted: JobFilter,
    limit: int,
    after: str,
    by: SearchBy,
) -> SearchPage:
    """Searches one owner's jobs: the key's own, unless an admin names another."""
    owner, database = owner_to_show(key, owner) or key.owner, services.database
    if by == "words":
        find = partial(search, database, owner, SearchQuery.parse(words), wanted, limit, after)
        return await services.search_turns.run(request, key.owner, find)
    if not words.strip():
        raise Refusal(Code.INVALID_REQUEST, "`q` needs some words to search for.", param="q")
    await from_database(require_vectors, database, "by")
    modality: Modality = "text" if by == "meaning" else "image"
    entry, *_ = embedding_models(
        await services.deployed_models(), services.catalogue, "by", modality
    )
    check_has_a_worker(entry, await from_database(ready_counts, database))
    with await services.search_turns.take_turn(key.owner):
        embed = partial(services.queries.embed, entry.name, words, key.owner)
        query = await run_sync(embed)
        return await from_database(search_nearest, database, owner, query, wanted, limit, after)
