"""The lists of objects that S3 Inventory writes, and that S3 Batch Operations reads.

A row has a bucket, a URL-encoded key and perhaps more, and there is no header.
"""

import io
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, unquote_plus

from omnispool.errors import Code, PermanentFault
from omnispool.ingestions.csv_manifests import cells_of
from omnispool.ingestions.manifest_rows import Line, Row, bad_row
from omnispool.ingestions.manifest_text import numbered_lines, text_pieces
from omnispool.text import storable

OpenObject = Callable[[str], io.BufferedReader]

_BUCKET = re.compile(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
# Matches a row's third field if it is not a version id but an S3 Inventory's size, time, flag or
# word such as STANDARD. A number of over 14 digits is a Google Cloud Storage version id.
_INVENTORY_FIELD = re.compile(
    r"\d{1,14}|\d{4}-\d\d-\d\d[T ].*|(?i:true|false)|[A-Z][A-Z0-9_-]{2,24}"
)


class InventoryRow(dict[str, Any]):
    """Represents a row that comes from a listing of a bucket, and so is filtered like a prefix."""

    is_current = True
    # The object's version id, if the row is from an S3 Batch Operations manifest that names one.
    version_id: str | None = None


def is_inventory(lines: list[Line]) -> bool:
    """Says whether these first lines of a manifest are all rows of one or a few buckets."""
    rows = [cells_of(line, ",") for _, line in lines if line.strip()]
    if not rows or not all(len(row) > 1 and _BUCKET.fullmatch(row[0]) for row in rows):
        return False
    if any("://" in row[1] for row in rows):
        return False
    if len(rows) == 1:
        return bool(re.search(r"\.\w+$|/", rows[0][1]))
    # Require a repeated bucket name, or a table of unique ids and file names would pass too.
    return len({row[0] for row in rows}) < len(rows)


def _named_version(cells: list[str]) -> str | None:
    """Returns the version id in a row of a Batch Operations manifest, or of its report."""
    version, following, *_ = [cell.strip() for cell in cells[2:4]] + ["", ""]
    if version in ("", "null") or following not in ("", "succeeded", "failed"):
        return None
    return None if _INVENTORY_FIELD.fullmatch(version) else storable(unquote(version))


def inventory_rows(lines: Iterator[Line], may_name_versions: bool = True) -> Iterator[Row]:
    """Yields a row for each line that is not blank."""
    for number, line in lines:
        cells = cells_of(line, ",")
        if len(cells) < 2:
            if line.strip():
                yield number, bad_row("It should have a bucket and a key.")
            continue
        row = InventoryRow(uri=f"s3://{cells[0]}/{storable(unquote_plus(cells[1].strip()))}")
        # In a versioned inventory the key is followed by VersionId, IsLatest and IsDeleteMarker. In
        # any other it is followed by Size, which is a number.
        flags = [cell.lower() for cell in cells[3:5] if not cells[2].isdecimal()]
        row.is_current = flags not in (["false", "false"], ["false", "true"], ["true", "true"])
        row.version_id = _named_version(cells) if may_name_versions else None
        yield number, row


def is_inventory_index(value: Any) -> bool:
    """Says whether this is the `manifest.json` that names an inventory's files."""
    return isinstance(value, dict) and {"destinationBucket", "files"} <= value.keys()


def indexed_rows(index: dict[str, Any], open_object: OpenObject) -> Iterator[Row]:
    """Returns the rows of all the inventory's files, numbered as if they were one."""
    if index.get("fileFormat") != "CSV":
        message = (
            f"This inventory is in {str(index.get('fileFormat'))[:20]}. Have S3 write it as CSV."
        )
        raise PermanentFault(Code.INVALID_MANIFEST, message)
    bucket = str(index["destinationBucket"]).rpartition(":")[2]  # it is an ARN
    try:
        uris = [f"s3://{bucket}/{file['key']}" for file in index["files"]]
    except (TypeError, KeyError):
        raise PermanentFault(
            Code.INVALID_MANIFEST, "The inventory's `files` each need a `key`."
        ) from None
    lines = (line for uri in uris for _, line in numbered_lines(text_pieces(open_object(uri))))
    return inventory_rows(enumerate(lines, 1), may_name_versions=False)
