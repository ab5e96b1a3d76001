"""Detecting a manifest's format, and refusing a malformed manifest as a whole, not row by row."""

import io
from collections.abc import Callable, Iterator
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from omnispool.errors import Code, PermanentFault, Refusal
from omnispool.ingestions import inventories
from omnispool.ingestions.bare_names import BareNames
from omnispool.ingestions.csv_manifests import (
    DELIMITERS,
    NO_DELIMITER,
    cells_of,
    csv_rows,
    has_uri_heading,
    header_of,
)
from omnispool.ingestions.json_manifests import (
    json_lines,
    json_rows,
    json_values,
    opens_a_json_array,
)
from omnispool.ingestions.manifest_rows import BARE, STARTS_WITH_A_URI, Line, Row, with_notes
from omnispool.ingestions.manifest_text import numbered_lines, text_pieces
from omnispool.ingestions.object_filter import names_media

HEADER_WITHIN_LINES = 50
_ROWS_THAT_SHOW_THE_FORM = 1000
_OR_NAME_THE_COLUMN = "For a data set, name its column of media in `columns.media`."


def _wrong_form(problem: str) -> PermanentFault:
    return PermanentFault(Code.INVALID_MANIFEST, f"The manifest{problem}")


class _ParsedManifest(NamedTuple):
    rows: Iterator[Row]
    may_have_bare_names: bool = False
    is_json: bool = False


def read_manifest(
    open_manifest: Callable[[], io.BufferedReader],
    open_object: inventories.OpenObject,
    keep_alive: Callable[[], None] = lambda: None,
) -> Iterator[Row]:
    """Yields each row's number, with its fields or with what is wrong with it.

    A column named like a job option, without the `job.` prefix, is judged by all of its values. So
    a manifest that may have one is first read to its end, and can be refused before any row is
    used. That can take minutes, so `keep_alive` is called for each row.
    """
    rows, may_have_bare_names, is_json = _read(text_pieces(open_manifest()), open_object)
    bare_names = BareNames(is_json)
    if may_have_bare_names:
        for line, row in rows:
            keep_alive()
            if isinstance(row, dict):
                bare_names.count(line, row)
        bare_names.check()
        rows = _read(text_pieces(open_manifest()), open_object).rows
    rows = _settled(rows, bare_names)
    first_rows = list(islice(rows, _ROWS_THAT_SHOW_THE_FORM))
    problems = {row.message if isinstance(row, Refusal) else None for _, row in first_rows}
    if len(first_rows) > 1 and len(problems) == 1 and None not in problems:
        raise _wrong_form(f"'s first {len(first_rows)} rows all fail alike. {problems.pop()}")
    _check_addresses([row for _, row in first_rows if isinstance(row, dict)])
    return chain(first_rows, rows)


def _settled(rows: Iterator[Row], bare_names: BareNames) -> Iterator[Row]:
    for line, row in rows:
        try:
            yield line, with_notes(bare_names.settle(row)) if isinstance(row, dict) else row
        except Refusal as refusal:
            yield line, refusal


def _read(pieces: Iterator[str], open_object: inventories.OpenObject) -> _ParsedManifest:
    first_pieces = list(islice(pieces, HEADER_WITHIN_LINES))
    content = list(dropwhile(lambda piece: piece.strip()[:1] in ("", "#", "/"), first_pieces))
    if content and _opens_a_json_document(content[0].strip()):
        values = json_values(chain(content, pieces))
        first = list(islice(values, 1))
        if first and inventories.is_inventory_index(first[0]):
            return _ParsedManifest(inventories.indexed_rows(first[0], open_object))
        return _ParsedManifest(
            json_rows(chain(first, values)), may_have_bare_names=True, is_json=True
        )
    lines = numbered_lines(chain(first_pieces, pieces))
    head = list(islice(lines, HEADER_WITHIN_LINES))
    has_uri_column = any(has_uri_heading(line) for _, line in head if "://" not in line)
    for index, (_, line) in enumerate(head):
        if line.lstrip().startswith("{"):
            return _ParsedManifest(
                json_lines(chain(head, lines)), may_have_bare_names=True, is_json=True
            )
        # If some line has a `uri` heading, any other is a title and not the header, even if it has
        # the word "URL".
        is_title = has_uri_column and not has_uri_heading(line)
        if not is_title and (header := header_of(line)):
            rows = csv_rows(chain(head[index + 1 :], lines), *header)
            return _ParsedManifest(rows, any(column.startswith(BARE) for column in header[0]))
        if STARTS_WITH_A_URI.match(line) and not any(header_of(text) for _, text in head[index:]):
            _check_bare_list(head[:index], head[index:])
            return _ParsedManifest(csv_rows(chain(head[index:], lines), ["uri"], NO_DELIMITER))
    if inventories.is_inventory(head):
        return _ParsedManifest(inventories.inventory_rows(chain(head, lines)))
    raise _wrong_form(
        f"'s first {HEADER_WITHIN_LINES} lines hold neither a CSV header with a `uri` "
        'column nor a JSON Lines row such as {"uri": "s3://bucket/key"}. '
        f"{_OR_NAME_THE_COLUMN}"
    )


def _opens_a_json_document(line: str) -> bool:
    """Says whether the line starts a JSON array or a JSON document, as opposed to JSON Lines."""
    if line.startswith("{"):
        return line.endswith(("{", "[", ",")) or '"destinationBucket"' in line
    return opens_a_json_array(line)


def _check_bare_list(titles: list[Line], lines: list[Line]) -> None:
    """Refuses a list of URIs without a header that is really a table with several columns.

    An S3 key may contain a delimiter, so this applies only if every line has several cells.
    """
    for delimiter in DELIMITERS:
        rows = [cells_of(line, delimiter) for _, line in lines if line.strip()]
        headings = cells_of(titles[-1][1], delimiter) if titles else []
        if not all(map(_has_columns, rows)):
            continue
        if len(headings) == len(rows[0]):
            advice = f"Rename {headings[0][:50]!r} to `uri`. {_OR_NAME_THE_COLUMN}"
            raise _wrong_form(f" has no `uri` column. {advice}")
        if all(names_media(row[0]) for row in rows):
            raise _wrong_form(
                " has several columns and no header. Add one, such as `uri,language`."
            )


def _has_columns(cells: list[str]) -> bool:
    # With "?" or "=", the delimiter is probably inside a URL's parameters and separates nothing.
    if len(cells) < 2 or "?" in cells[0] or "=" in cells[1]:
        return False
    return not names_media(cells[-1]) or "://" in cells[-1]


def _check_addresses(rows: list[dict[str, object]]) -> None:
    """Refuses the manifest if none of its first rows has a `uri`."""
    if rows and not any(isinstance(row.get("uri"), str) for row in rows):
        notes = rows[0].get("metadata")
        names = [*rows[0].keys() - {"metadata"}, *(notes if isinstance(notes, dict) else [])]
        raise _wrong_form(
            f"'s rows have no `uri`. The first has: {', '.join(names)[:200]}. "
            'Each should be like {"uri": "s3://bucket/key"}, on its own line or in one array. '
            f"{_OR_NAME_THE_COLUMN}"
        )
