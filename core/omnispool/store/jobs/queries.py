"""Reading jobs, without loading their results.

`visible_owner` is the owner whose jobs the caller may see, or None for every owner's.
"""

import json
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    DateTime,
    Row,
    Select,
    Text,
    and_,
    any_,
    func,
    literal,
    or_,
    select,
    true,
)

from omnispool.errors import Code, Refusal
from omnispool.ids import JOB_ID
from omnispool.jobs.names import SEPARATOR, folded_name, spelt_in_ascii
from omnispool.schemas.jobs import Event, EventList, JobPage, JobSummary
from omnispool.schemas.requests import JobSpec
from omnispool.storage.uris import host_only, without_secrets
from omnispool.store.database import Database
from omnispool.store.keys import digest
from omnispool.store.paging import fill_page, read_page
from omnispool.store.tables import EventRow, JobRow

Query = TypeVar("Query", bound=Select[*tuple[Any, ...]])

_SHOWN = (
    "id", "owner", "model", "status", "progress", "run", "attempts",
    "created_at", "started_at", "finished_at", "result_version",
)  # fmt: skip
WITHOUT_RESULT = [column for column in JobRow.__table__.columns if column.name != "result"]
_AFTER_TWO_CHARACTERS = string.ascii_lowercase + string.digits + string.punctuation + " \t\n"
_NEWEST_TRIED_FIRST = 5000
_EVENTS_A_PAGE = 10_000


@dataclass(frozen=True)
class JobFilter:
    status: str | None = None
    model: str | None = None
    uri: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    ingestion: str | None = None
    error_code: str | None = None
    search: str = ""  # a job's id, or part of an input's name
    created_after: datetime | None = None
    created_before: datetime | None = None
    # If set, only jobs submitted with this API key match. It is set for keys that have a `scope`.
    made_by: str | None = None


def visible(visible_owner: str | None) -> ColumnElement[bool]:
    """Returns the condition for the jobs that the caller may see."""
    return true() if visible_owner is None else JobRow.owner == visible_owner


def unfinished_of(ingestion_id: str) -> ColumnElement[bool]:
    return and_(JobRow.ingestion_id == ingestion_id, JobRow.finished_at.is_(None))


def no_such_job(job_id: str) -> Refusal:
    """Returns the refusal for a job that is missing or is another owner's."""
    return Refusal(
        Code.NOT_FOUND,
        f"There is no job {job_id[:100]!r} that this key can see. Check the id.",
    )


def error_of(row: Row[*tuple[Any, ...]]) -> dict[str, str] | None:
    """Returns the error of a job, event, item or ingestion as the API shows it."""
    return {"code": row.error_code, "message": row.error_message} if row.error_code else None


def _shown_fields(row: Row[Any]) -> dict[str, Any]:
    spec = dict(row.spec)
    spec["inputs"] = [item | {"uri": without_secrets(item["uri"])} for item in spec["inputs"]]
    if spec.get("webhook_url"):
        spec["webhook_url"] = host_only(spec["webhook_url"])
    return (
        spec
        | {name: getattr(row, name) for name in _SHOWN}
        | {"error": error_of(row), "ingestion": row.ingestion_id, "duration": row.media_seconds}
    )


def job_from_row(row: Row[Any]) -> JobSummary:
    """Returns a job's row as the API shows it, without secrets."""
    return JobSummary.model_validate(_shown_fields(row))


def get_job(database: Database, job_id: str, visible_owner: str | None) -> JobSummary:
    query = select(*WITHOUT_RESULT).where(JobRow.id == job_id, visible(visible_owner))
    with database.transaction() as connection:
        row = connection.execute(query).first()
    if row is None:
        raise no_such_job(job_id)
    return job_from_row(row)


def load_spec(database: Database, job_id: str) -> tuple[JobSpec, bool]:
    """Returns the job's request, with its URLs' secrets intact, and whether its uploads remain."""
    with database.transaction() as connection:
        query = select(JobRow.spec, JobRow.holds_uploads).filter_by(id=job_id)
        row = connection.execute(query).first()
    if row is None:
        raise no_such_job(job_id)
    return JobSpec.model_validate(row.spec), row.holds_uploads


def check_made_by(database: Database, job_id: str, key_id: str) -> None:
    """Refuses a job that this key, which has a `scope`, did not submit."""
    with database.transaction() as connection:
        if not connection.scalar(select(JobRow.id).filter_by(id=job_id, made_by=key_id)):
            raise no_such_job(job_id)


def find_jobs(
    database: Database, job_ids: list[str], visible_owner: str | None
) -> list[JobSummary]:
    """Returns the jobs among `job_ids` that exist and that the caller may see."""
    query = select(*WITHOUT_RESULT).where(JobRow.id.in_(job_ids), visible(visible_owner))
    with database.transaction() as connection:
        return [job_from_row(row) for row in connection.execute(query)]


def list_jobs(
    database: Database, visible_owner: str | None, wanted: JobFilter, limit: int, after: str | None
) -> JobPage:
    """Returns one page of jobs, newest first."""
    query = filtered(select(*WITHOUT_RESULT).where(visible(visible_owner)), wanted)
    if after:
        query = query.where(JobRow.id < after)
    with database.transaction() as connection:
        is_short = _is_short(folded_name(wanted.search))
        ids = _search_short(connection, query, limit + 1) if is_short else None
        newest_first = query.order_by(JobRow.id.desc())
        return JobPage(**read_page(connection, newest_first, JobRow.id, limit, job_from_row, ids))


def _search_short(connection: Connection, query: Select[Any], limit: int) -> Sequence[str]:
    """Returns the ids of the newest jobs that match a search for two characters.

    Postgres cannot estimate whether two characters match most names or none. Scanning the newest
    jobs is fast for a common pair. If that does not fill the page, the trigram index is forced.
    """
    matching = query.with_only_columns(JobRow.id)
    newest = select(JobRow.id).order_by(JobRow.id.desc()).offset(_NEWEST_TRIED_FIRST).limit(1)
    among_newest = matching.where(JobRow.id > (connection.scalar(newest) or ""))
    ids = connection.scalars(among_newest.order_by(JobRow.id.desc()).limit(limit)).all()
    if len(ids) == limit:
        return ids
    by_the_index = matching.cte().prefix_with("MATERIALIZED")
    in_order = select(by_the_index).order_by(by_the_index.c.id.desc())
    return connection.scalars(in_order.limit(limit)).all()


def _is_short(folded: str) -> bool:
    return len(folded) == 2 and folded.isascii()


def filtered(query: Query, wanted: JobFilter) -> Query:
    if wanted.status:
        query = query.where(JobRow.status == wanted.status)
    if wanted.model:
        query = query.where(JobRow.model == wanted.model)
    if wanted.ingestion:
        query = query.where(JobRow.ingestion_id == wanted.ingestion)
    if wanted.made_by:
        query = query.where(JobRow.made_by == wanted.made_by)
    if wanted.error_code:
        query = query.where(JobRow.error_code == wanted.error_code)
    if wanted.created_after:
        query = query.where(JobRow.created_at > _in_utc(wanted.created_after))
    if wanted.created_before:
        query = query.where(JobRow.created_at < _in_utc(wanted.created_before))
    if JOB_ID.fullmatch(wanted.search):
        query = query.where(JobRow.id == wanted.search)
    elif wanted.search:
        query = query.where(_has_in_a_name(folded_name(wanted.search)))
    if wanted.uri:
        query = query.where(JobRow.uri_digests.contains([digest(wanted.uri)]))
    for name, text in wanted.metadata.items():
        matches = (JobRow.labels.contains({name: value}) for value in _possible_values(text))
        query = query.where(or_(*matches))
    return query


def _has_in_a_name(folded: str) -> ColumnElement[bool]:
    # Not `icontains`, whose ESCAPE clause and lower() would keep the index from being used.
    def escaped(text: str) -> str:
        return re.sub(r"[%_\\]", r"\\\g<0>", text)

    names, pattern = JobRow.input_names, f"%{escaped(spelt_in_ascii(folded))}%"
    as_written = func.split_part(names, SEPARATOR, 1).ilike(f"%{escaped(folded)}%")
    if _is_short(folded):
        # The trigram index needs three characters, so try each character that may come third.
        endings = [f"{escaped(each)}%" for each in _AFTER_TWO_CHARACTERS] + [""]
        longer = [f"%{escaped(folded)}{ending}" for ending in endings]
        return and_(as_written, names.ilike(any_(literal(longer, ARRAY(Text)))))
    return and_(names.ilike(pattern), as_written)


def _in_utc(moment: datetime) -> ColumnElement[datetime]:
    """Converts in SQL, as Postgres refuses the offsets over 16 hours that ISO 8601 allows."""
    as_written = literal(moment.replace(tzinfo=UTC), DateTime(timezone=True))
    return as_written - (moment.utcoffset() or timedelta())


def _possible_values(text: str) -> list[Any]:
    """Returns the JSON values that a query parameter may mean: `7` is a text and a number."""
    try:
        value = json.loads(text[:100])
        json.dumps(value, allow_nan=False)
    except ValueError:
        return [text]
    return [text, value] if isinstance(value, bool | int | float) else [text]


def list_events(
    database: Database, job_id: str, visible_owner: str | None, after: int = 0
) -> EventList:
    """Returns one page of a job's history, oldest first."""
    query = select(EventRow).where(EventRow.job_id == job_id, EventRow.id > after)
    with database.transaction() as connection:
        if not connection.scalar(
            select(JobRow.id).where(JobRow.id == job_id, visible(visible_owner))
        ):
            raise no_such_job(job_id)
        rows = connection.execute(query.order_by(EventRow.id).limit(_EVENTS_A_PAGE + 1)).all()
    events = (Event.model_validate(row._asdict() | {"error": error_of(row)}) for row in rows)
    data = fill_page(events, _EVENTS_A_PAGE)
    last_id = str(rows[len(data) - 1].id) if data else None
    return EventList(data=data, has_more=len(data) < len(rows), last_id=last_id)
