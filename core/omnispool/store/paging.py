"""Making a page of a list from a query that asked for one row more than the page holds."""

from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Row


def page_fields(
    rows: Sequence[Row[Any]], limit: int, describe: Callable[[Row[Any]], Any]
) -> dict[str, Any]:
    """Returns a page's `data`, `has_more`, `first_id` and `last_id`. Not every page has all."""
    data = [describe(row) for row in rows[:limit]]
    first_id, last_id = (data[0].id, data[-1].id) if data else (None, None)
    return {"data": data, "has_more": len(rows) > limit, "first_id": first_id, "last_id": last_id}
