"""Recording and reporting what owners have used.

Audio is counted when its text is delivered: as it is streamed, or when the transcript is stored to
wait for questions. When a job succeeds, a trigger counts whatever has not been counted yet.
"""

from datetime import date
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import (
    Connection,
    Row,
    Select,
    func,
    insert,
    select,
    text,
    tuple_,
    union_all,
    update,
)

from omnispool.errors import Code, Refusal
from omnispool.jobs.validation import check_storable
from omnispool.schemas.usage import UsageList, UsageRow
from omnispool.store.database import Database
from omnispool.store.paging import fill_page
from omnispool.store.tables import JobRow, UsageDayRow, UsageEntryRow

_ENTRIES_A_TRANSACTION = 5000
_GROUP = ("day", "owner", "model")
AMOUNTS = ("jobs", "media_seconds", "prompt_tokens", "completion_tokens")
# This is one statement, so that a reader sees each entry in exactly one of the two tables.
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
_TODAY = "CAST(statement_timestamp() AT TIME ZONE 'UTC' AS date)"
_COUNT_STREAMED = text(f"""
    WITH uncounted AS (
        SELECT id, owner, model, :seconds - counted_seconds AS seconds FROM jobs
        WHERE id = :id AND status <> 'succeeded' AND counted_seconds < :seconds
        FOR NO KEY UPDATE
    ), noted AS (
        UPDATE jobs SET counted_seconds = :seconds FROM uncounted WHERE jobs.id = uncounted.id
    )
    INSERT INTO usage_entries
        (day, owner, model, jobs, media_seconds, prompt_tokens, completion_tokens)
    SELECT {_TODAY}, owner, model, 0, seconds, 0, 0 FROM uncounted
""")
_ROWS_A_PAGE = 20_000
_POSITION: TypeAdapter[Any] = TypeAdapter(tuple[date, str, str])


def count_streamed(database: Database, job_id: str, seconds: float) -> None:
    """Counts the first `seconds` of a job's media as used, since their text is being streamed."""
    with database.transaction() as connection:
        connection.execute(_COUNT_STREAMED, {"id": job_id, "seconds": Decimal(f"{seconds:.3f}")})


def count_transcript(connection: Connection, job: Row[Any], transcript: dict[str, Any]) -> None:
    """Records the usage of a locked job whose transcript is done and waits for its questions."""
    if job.is_counted:
        return
    seconds, tokens = Decimal(f"{transcript['duration']:.3f}"), transcript["usage"]
    connection.execute(
        insert(UsageEntryRow).values(
            day=text(_TODAY),
            owner=job.owner,
            model=transcript.get("model") or job.model,
            jobs=1,
            media_seconds=max(0, seconds - job.counted_seconds),
            prompt_tokens=tokens["prompt_tokens"],
            completion_tokens=tokens["completion_tokens"],
        )
    )
    counted = {"is_counted": True, "counted_seconds": max(seconds, job.counted_seconds)}
    connection.execute(update(JobRow).filter_by(id=job.id).values(counted))


def sum_usage(database: Database) -> bool:
    """Moves some entries into the daily totals. Returns whether more may be left."""
    with database.transaction() as connection:
        return bool(connection.scalar(_SUM_ENTRIES) == _ENTRIES_A_TRANSACTION)


def read_usage(database: Database, owner: str | None, first: date, last: date) -> list[UsageRow]:
    """Returns the usage from `first` to `last` inclusive. An `owner` of None means all."""
    with database.transaction() as connection:
        return [UsageRow(**row._asdict()) for row in connection.execute(_rows(owner, first, last))]


def page_of_usage(
    database: Database, owner: str | None, first: date, last: date, after: str
) -> UsageList:
    """Returns one page of `read_usage`. `after` is the previous page's `last_id`, or empty."""
    query = _rows(owner, first, last).limit(_ROWS_A_PAGE + 1)
    if after:
        try:
            position = _POSITION.validate_json(after)
        except ValidationError:
            message = "`after` should be a page's `last_id`."
            raise Refusal(Code.INVALID_REQUEST, message, param="after") from None
        check_storable(list(position), "after")
        query = query.where(tuple_(*(query.selected_columns[name] for name in _GROUP)) > position)
    with database.transaction() as connection:
        rows = connection.execute(query).all()
    data = fill_page((UsageRow(**row._asdict()) for row in rows), _ROWS_A_PAGE)
    last_id = _POSITION.dump_json(rows[len(data) - 1][:3]).decode() if data else None
    return UsageList(data=data, has_more=len(data) < len(rows), last_id=last_id)


def _rows(owner: str | None, first: date, last: date) -> Select[*tuple[Any, ...]]:
    both = union_all(
        *(
            select(*(getattr(table, name) for name in (*_GROUP, *AMOUNTS)))
            for table in (UsageDayRow, UsageEntryRow)
        )
    ).subquery()
    group = [both.c[name] for name in _GROUP]
    query = select(*group, *(func.sum(both.c[name]).label(name) for name in AMOUNTS))
    query = query.where(both.c.day.between(first, last)).group_by(*group).order_by(*group)
    return query if owner is None else query.where(both.c.owner == owner)
