"""Paging lists. A page ends at its limit of items, or at about 5 MB of JSON."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, Row, Select, SQLColumnExpression

MAX_PAGE_BYTES = 5_000_000
# A row can be a megabyte, so read a few at a time and stop once the page is full.
_ROWS_A_READ = 25


def fill_page(items: Iterable[BaseModel], limit: int) -> list[Any]:
    """Returns the first items that fill a page. The last may exceed the size limit."""
    page, size = [], 0
    for item in items:
        page.append(item)
        size += len(item.model_dump_json().encode())
        if len(page) == limit or size >= MAX_PAGE_BYTES:
            break
    return page


def read_page(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    id_column: SQLColumnExpression[Any],
    limit: int,
    describe: Callable[[Row[Any]], BaseModel],
    ids: Sequence[Any] | None = None,
) -> dict[str, Any]:
    """Returns `data`, `has_more`, `first_id` and `last_id` for an ordered query's first page.

    A caller that has a faster way to find the first `limit` + 1 ids may pass them as `ids`.
    """
    if ids is None:
        ids = connection.scalars(query.with_only_columns(id_column).limit(limit + 1)).all()
    wanted, last_read = ids[:limit], None

    def items() -> Iterator[BaseModel]:
        nonlocal last_read
        for start in range(0, len(wanted), _ROWS_A_READ):
            some = query.where(id_column.in_(wanted[start : start + _ROWS_A_READ]))
            for row in connection.execute(some).all():
                last_read = row.id
                yield describe(row)

    data = fill_page(items(), limit)
    if not data:
        # All the rows were deleted or changed after their ids were read, so start again.
        if len(ids) > limit:
            return read_page(connection, query, id_column, limit, describe)
        return {"data": [], "has_more": False, "first_id": None, "last_id": None}
    ends = {"first_id": data[0].id, "last_id": data[-1].id}
    return {"data": data, "has_more": last_read != ids[-1], **ends}
