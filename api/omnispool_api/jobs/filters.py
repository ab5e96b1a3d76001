"""The query parameters by which a list of jobs, or a search, is narrowed."""

from typing import Annotated, Literal

from fastapi import Depends, Query, Request

from omnispool.jobs.validation import unknown_field
from omnispool.schemas.jobs import Status
from omnispool.store.jobs.queries import JobFilter

PageSize = Annotated[int, Query(ge=1, le=1000)]
After = Annotated[str, Query(description="The `last_id` of the page before.")]

_KNOWN = ("status", "model", "uri", "ingestion", "limit", "after")
_METADATA = "metadata."


async def _job_filter(
    request: Request,
    status: Status | Literal[""] = "",
    model: str = "",
    ingestion: str = "",
    uri: Annotated[str, Query(description="One of the job's inputs, exactly.")] = "",
) -> JobFilter:
    given = request.query_params.items()
    metadata = {name.removeprefix(_METADATA): v for name, v in given if name.startswith(_METADATA)}
    return JobFilter(status, model, uri, metadata, ingestion)


Filters = Annotated[JobFilter, Depends(_job_filter)]


def refuse_unknown_filters(request: Request, *also_known: str) -> None:
    """Raises a Refusal, since a misspelt filter would otherwise let every job through."""
    known = (*_KNOWN, *also_known)
    for name in request.query_params:
        if name not in known and not name.startswith(_METADATA):
            raise unknown_field(name, known)
