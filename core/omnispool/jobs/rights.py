"""Checking requests against an API key's rights, and checking the rights that a key is given."""

from datetime import UTC, datetime
from typing import Any, TypeVar, get_args

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import parse_model, unknown_field
from omnispool.schemas.keys import KeyChanges, KeyRights, KeySettings
from omnispool.schemas.requests import JobOptions, Priority
from omnispool.settings import Settings
from omnispool.storage.uris import check_s3_output, check_s3_source

_HIGHEST_FIRST: tuple[Priority, ...] = get_args(Priority)
_LATEST_EXPIRY = datetime(9999, 1, 1, tzinfo=UTC)
_Settings = TypeVar("_Settings", bound=KeySettings)


def allowed_priority(options: JobOptions, rights: KeyRights) -> Priority:
    """Returns the job's priority.

    A priority that the request names is refused if it is above the key's limit. The default
    priority is lowered to that limit instead.
    """
    if "priority" in options.model_fields_set:
        check_priority(options.priority, rights)
    return max(options.priority, rights.max_priority or "high", key=_HIGHEST_FIRST.index)


def check_priority(priority: Priority, rights: KeyRights) -> None:
    """Refuses a priority above the key's limit."""
    limit = rights.max_priority
    if limit and _HIGHEST_FIRST.index(priority) < _HIGHEST_FIRST.index(limit):
        message = f"This key's highest priority is `{limit}`, so it cannot use `{priority}`."
        raise Refusal(Code.PRIORITY_NOT_ALLOWED, message, param="priority", status=403)


def admit_key_request(request: _Settings, settings: Settings) -> _Settings:
    """Checks a new or changed key's settings, and returns them with a slash ending each folder."""
    if request.expires_at and not datetime.now(UTC) < request.expires_at < _LATEST_EXPIRY:
        message = "`expires_at` must be in the future, and before the year 9999."
        raise Refusal(Code.INVALID_REQUEST, message, param="expires_at")
    _check_rights_suit_the_role(request)
    sources, outputs = _folders(request.sources, "sources"), _folders(request.outputs, "outputs")
    for source in sources or []:
        check_s3_source(source, settings, "sources", is_prefix=True)
    for output in outputs or []:
        check_s3_output(output, settings, param="outputs")
    # Convert to UTC, since Postgres refuses an offset of 16 hours or more.
    expires_at = request.expires_at and request.expires_at.astimezone(UTC)
    tidied = {"sources": sources, "outputs": outputs, "expires_at": expires_at}
    return request.model_copy(update={name: tidied[name] for name in tidied if tidied[name]})


def parse_key_changes(fields: Any) -> KeyChanges:
    """Parses a request to change a key. A field that is null goes back to its default."""
    changes = parse_model(KeyChanges, fields)
    for name in (name for name in fields if fields[name] is None):
        if name not in KeyChanges.model_fields:
            raise unknown_field(name, KeyChanges.model_fields)
        setattr(changes, name, KeyChanges.model_fields[name].default)
    return changes


def apply_key_changes(current: KeySettings, changes: KeyChanges) -> KeySettings:
    """Returns a key's settings after the changes.

    A key that becomes an admin's, or gets a scope, loses the settings that conflict with that.
    """
    fields = current.model_dump()
    if changes.admin:
        fields |= dict.fromkeys([*KeyRights.model_fields, "scope"])
    if changes.scope:
        fields |= {"sources": None, "outputs": None, "admin": False, "metrics": False}
    changed = KeySettings.model_validate(fields | changes.model_dump(exclude_unset=True))
    _check_rights_suit_the_role(changed)
    return changed.with_default_rights()


def _check_rights_suit_the_role(key: KeySettings) -> None:
    if key.admin and key.model_dump(include=set(KeyRights.model_fields), exclude_none=True):
        message = (
            "An admin can make any key, so `sources`, `outputs` and `max_priority` would not hold "
            "for one. Leave them out, or `admin`."
        )
        raise Refusal(Code.INVALID_REQUEST, message, param="admin")
    if key.scope and (key.admin or key.metrics or key.sources or key.outputs):
        message = (
            "A key with `scope` can only upload and follow its own jobs, so it takes no `admin`, "
            "`metrics`, `sources` or `outputs`."
        )
        raise Refusal(Code.INVALID_REQUEST, message, param="scope")


def _folders(prefixes: list[str] | None, param: str) -> list[str] | None:
    """Ends each prefix with a slash, so that `customers/1` gives no access to `customers/12`."""
    if prefixes is None:
        return None
    for prefix in prefixes:
        if not prefix.startswith("s3://"):
            message = f"{prefix[:100]!r} should be s3://bucket/prefix/."
            raise Refusal(Code.INVALID_URI, message, param=param)
    return [prefix.removesuffix("/") + "/" for prefix in prefixes]
