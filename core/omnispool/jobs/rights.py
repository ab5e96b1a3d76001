"""Holding a key, and what it asks for, to its rights."""

from datetime import UTC, datetime
from typing import get_args

from omnispool.errors import Code, Refusal
from omnispool.schemas.keys import KeyRequest, KeyRights
from omnispool.schemas.requests import JobOptions, Priority
from omnispool.settings import Settings
from omnispool.storage.uris import check_s3_output, check_s3_source

_HIGHEST_FIRST: tuple[Priority, ...] = get_args(Priority)
_LATEST_EXPIRY = datetime(9999, 1, 1, tzinfo=UTC)


def allowed_priority(options: JobOptions, rights: KeyRights) -> Priority:
    """Returns the job's priority. The default is lowered to the key's limit, and no other is."""
    limit = rights.max_priority
    if limit is None or _HIGHEST_FIRST.index(options.priority) >= _HIGHEST_FIRST.index(limit):
        return options.priority
    if "priority" not in options.model_fields_set:
        return limit
    message = f"This key's highest priority is `{limit}`, so it cannot use `{options.priority}`."
    raise Refusal(Code.PRIORITY_NOT_ALLOWED, message, param="priority", status=403)


def admit_key_request(request: KeyRequest, settings: Settings) -> KeyRequest:
    """Refuses a key that could not work as it is asked for, and ends each folder with a slash."""
    if request.expires_at and not datetime.now(UTC) < request.expires_at < _LATEST_EXPIRY:
        message = "`expires_at` must be in the future, and before the year 9999."
        raise Refusal(Code.INVALID_REQUEST, message, param="expires_at")
    if request.admin and request.model_dump(include=set(KeyRights.model_fields), exclude_none=True):
        message = (
            "An admin can make any key, so `sources`, `outputs` and `max_priority` would not hold "
            "for one. Leave them out, or `admin`."
        )
        raise Refusal(Code.INVALID_REQUEST, message, param="admin")
    sources, outputs = _folders(request.sources, "sources"), _folders(request.outputs, "outputs")
    for source in sources or []:
        check_s3_source(source, settings, "sources", is_prefix=True)
    for output in outputs or []:
        check_s3_output(output, settings, param="outputs")
    # Postgres takes no zone that is more than 16 hours off.
    expires_at = request.expires_at and request.expires_at.astimezone(UTC)
    return request.model_copy(
        update={"sources": sources, "outputs": outputs, "expires_at": expires_at}
    )


def _folders(prefixes: list[str] | None, param: str) -> list[str] | None:
    """So that `customers/1` does not let a key into `customers/12`."""
    if prefixes is None:
        return None
    for prefix in prefixes:
        if not prefix.startswith("s3://"):
            message = f"{prefix[:100]!r} should be s3://bucket/prefix/."
            raise Refusal(Code.INVALID_URI, message, param=param)
    return [prefix.removesuffix("/") + "/" for prefix in prefixes]
