"""The query parameters that filter a list of jobs or a search."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import Depends, Query, Request

from omnispool.schemas.jobs import Status
from omnispool.store.jobs.queries import JobFilter
from omnispool_api.http.parameters import parameters_starting

_Moment = Annotated[datetime | None, Query(description="ISO 8601. Without a zone it is in UTC.")]

_METADATA = "metadata."


async def _job_filter(
    request: Request,
    status: Status | Literal[""] = "",
    model: str = "",
    ingestion: str = "",
    uri: Annotated[str, Query(description="One of the job's inputs, exactly.")] = "",
    created_after: _Moment = None,
    created_before: _Moment = None,
) -> JobFilter:
    given = request.query_params.items()
    metadata = {name.removeprefix(_METADATA): v for name, v in given if name.startswith(_METADATA)}
    return JobFilter(
        status,
        model,
        uri,
        metadata,
        ingestion,
        created_after=created_after,
        created_before=created_before,
    )


Filters = Annotated[JobFilter, Depends(_job_filter)]


# A route that uses `Filters` passes this as `openapi_extra`, so that its metadata filters are not
# refused as unknown query parameters.
TAKES_METADATA = parameters_starting(_METADATA)
