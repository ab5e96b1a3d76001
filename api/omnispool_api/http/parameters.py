"""Parameters and headers that several routes use."""

from collections.abc import Collection
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Header, Path, Query, Request

from omnispool.jobs.validation import unknown_field
from omnispool.schemas.requests import LineCount, LineWidth, SubtitleOptions

_DEFAULTS = SubtitleOptions()
_PREFIXES = "x-query-prefixes"

Id = Annotated[str, Path(alias="id")]
PageSize = Annotated[int, Query(ge=1, le=1000)]
After = Annotated[str, Query(description="The `last_id` of the page before.")]
Owner = Annotated[str, Query(description="For admins: only this owner's.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=1024,
        description="For 24 hours, the same key and request give the same answer.",
    ),
]
LastEventId = Annotated[
    int,
    Header(alias="Last-Event-ID", ge=0, description="The last id that was received, to resume."),
]


def attachment(filename: str) -> dict[str, str]:
    """Returns headers that make a browser download users' content rather than render it."""
    is_plain = quote(filename, safe="") == filename
    named = f'filename="{filename}"' if is_plain else f"filename*=UTF-8''{quote(filename, safe='')}"
    return {"Content-Disposition": f"attachment; {named}", "X-Content-Type-Options": "nosniff"}


async def _subtitle_options(
    max_line_width: Annotated[LineWidth, Query()] = _DEFAULTS.max_line_width,
    max_lines: Annotated[LineCount, Query()] = _DEFAULTS.max_lines,
    labels: Annotated[
        bool, Query(description="Name the speaker or the channel.")
    ] = _DEFAULTS.labels,
) -> SubtitleOptions:
    return SubtitleOptions(max_line_width=max_line_width, max_lines=max_lines, labels=labels)


Subtitles = Annotated[SubtitleOptions, Depends(_subtitle_options)]


async def refuse_unknown_parameters(request: Request) -> None:
    """Refuses a query parameter that the route does not declare.

    Ignoring one is dangerous: a misspelt filter would match every job, and a misspelt `owner` would
    erase the wrong owner's folder.
    """
    if not request.query_params:
        return
    route = request.scope["route"]
    operation = request.app.openapi()["paths"][route.path_format][request.method.lower()]
    known = [each["name"] for each in operation.get("parameters", []) if each["in"] == "query"]
    prefixes = tuple(operation.get(_PREFIXES, ()))
    for name in request.query_params:
        if name not in known and not name.startswith(prefixes):
            raise unknown_field(name, known)


async def refuse_unused_owner(request: Request) -> None:
    """Refuses `?owner=` on a POST to OpenAI's routes.

    Those routes ignore other unknown parameters. Ignoring this one would let a caller believe that
    it had acted for another owner.
    """
    if request.method == "POST" and "owner" in request.query_params:
        raise unknown_field("owner", [])


def parameters_starting(prefix: str) -> dict[str, list[str]]:
    """Returns the `openapi_extra` that lets a route take any query parameter with this prefix."""
    return {_PREFIXES: [prefix]}


def warn_of_unused_parameters(request: Request, used: Collection[str]) -> dict[str, str]:
    """Returns a warning header that names any query parameters that are not in `used`."""
    warnings = [f"unknown_parameter={name}" for name in request.query_params if name not in used]
    return {"Omnispool-Warnings": ", ".join(warnings)} if warnings else {}
