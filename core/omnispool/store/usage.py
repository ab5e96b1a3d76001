"""The record of what owners have used. A trigger adds to it when a job succeeds."""

from datetime import date

from sqlalchemy import func, select, text, union_all

from omnispool.schemas.usage import UsageRow
from omnispool.store.database import Database
from omnispool.store.tables import UsageDayRow, UsageEntryRow

_ENTRIES_A_TRANSACTION = 5000
_GROUP = ("day", "owner", "model")
AMOUNTS = ("jobs", "media_seconds", "prompt_tokens", "completion_tokens")
# One statement, so that a reader sees each entry either here or there.
_SUM_ENTRIES = text(f"""
    WITH moved AS (
        DELETE FROM usage_entries WHERE id = ANY(ARRAY(
            SELECT id FROM usage_entries LIMIT {_ENTRIES_A_TRANSACTION} FOR UPDATE SKIP LOCKED
        ))
        RETURNING *
    ), summed AS (
        INSERT INTO usage_days AS earlier
            (day, owner, model, jobs, media_seconds, prompt_tokens, completion_tokens)
        SELECT day, owner, model,
            sum(jobs), sum(media_seconds), sum(prompt_tokens), sum(completion_tokens)
        FROM moved GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        ON CONFLICT (day, owner, model) DO UPDATE SET
            jobs = earlier.jobs + excluded.jobs,
            media_seconds = earlier.media_seconds + excluded.media_seconds,
            prompt_tokens = earlier.prompt_tokens + excluded.prompt_tokens,
            completion_tokens = earlier.completion_tokens + excluded.completion_tokens
    )
    SELECT count(*) FROM moved
""")


def sum_usage(database: Database) -> bool:
    """Moves some jobs' entries into their days' sums, and says whether more may be left."""
    with database.transaction() as connection:
        return bool(connection.scalar(_SUM_ENTRIES) == _ENTRIES_A_TRANSACTION)


def read_usage(database: Database, owner: str | None, first: date, last: date) -> list[UsageRow]:
    """Returns the rows of these days and those between, of one owner or of all."""
    both = union_all(
        *(
            select(*(getattr(table, name) for name in (*_GROUP, *AMOUNTS)))
            for table in (UsageDayRow, UsageEntryRow)
        )
    ).subquery()
    group = [both.c[name] for name in _GROUP]
    query = select(*group, *(func.sum(both.c[name]).label(name) for name in AMOUNTS))
    query = query.where(both.c.day.between(first, last)).group_by(*group).order_by(*group)
    if owner is not None:
        query = query.where(both.c.owner == owner)
    with database.transaction() as connection:
        return [UsageRow(**row._asdict()) for row in connection.execute(query)]
