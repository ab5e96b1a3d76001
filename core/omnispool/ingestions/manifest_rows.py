"""What the rows of every form of manifest share. Pure."""

import difflib
import re
from functools import lru_cache
from typing import Any

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.jobs.options import FIRST_RELEASE_OPTIONS, JOB_OPTIONS

Line = tuple[int, str]
Row = tuple[int, dict[str, Any] | Refusal]

STARTS_WITH_A_URI = re.compile(r'(?i)\s*"?(s3|https?)://')

_METADATA = "metadata."
_BARE_COLUMNS = {"uri", *FIRST_RELEASE_OPTIONS}
# Later options need a prefix, because a column with the bare name has always been metadata.
_FIELD_OF_COLUMN = {name: name for name in _BARE_COLUMNS} | {
    f"job.{name}": name for name in JOB_OPTIONS if name not in _BARE_COLUMNS
}


def bad_row(reason: str) -> Refusal:
    """Returns the refusal for one row, which leaves the others to run."""
    return Refusal(Code.INVALID_REQUEST, reason)


def column_name(heading: str) -> str:
    """Returns a heading in our own spelling, if it is one of ours."""
    heading = heading.strip()
    if heading.lower().startswith(_METADATA):
        return _METADATA + heading[len(_METADATA) :]
    plain = re.sub(r"[\s-]+", "_", heading.lower())
    return plain if plain in _FIELD_OF_COLUMN else heading


@lru_cache(1024)
def field_of_name(heading: str) -> str:
    """Returns the job's field for a column or a key. The user's own become `metadata.NAME`."""
    column = column_name(heading)
    if column in _FIELD_OF_COLUMN:
        return _FIELD_OF_COLUMN[column]
    if not column or column.startswith(_METADATA):
        return column
    has_prefix = column.lower().startswith("job.")
    alike = [name for name in _FIELD_OF_COLUMN if name.startswith("job.") == has_prefix]
    close = difflib.get_close_matches(column.lower()[:100], alike, 1, 0.85)
    if close:
        meant = f"job.{column}" if column in JOB_OPTIONS else close[0]
        raise PermanentFault(
            Code.INVALID_MANIFEST,
            f"Is the manifest's `{column}` meant to be `{meant}`? If it is a note "
            f"of your own, call it `metadata.{column}`.",
        )
    return _METADATA + column


def with_notes(fields: dict[str, Any]) -> dict[str, Any]:
    """Moves each `metadata.NAME` into `metadata`."""
    own_names = [name for name in fields if name.startswith(_METADATA)]
    notes = {name.removeprefix(_METADATA): fields.pop(name) for name in own_names}
    if notes and fields.get("metadata") is None:
        fields["metadata"] = {}
    if notes and isinstance(fields["metadata"], dict):
        fields["metadata"] |= notes
    return fields
