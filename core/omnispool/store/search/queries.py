"""Queries the index for the parts of one owner's transcripts that may contain hits."""

import hashlib
import re
from dataclasses import replace
from typing import Any, NamedTuple

from psycopg.errors import QueryCanceled
from sqlalchemy import ColumnElement, Connection, FromClause, and_, cast, exc, or_, select, text
from sqlalchemy.dialects.postgresql import TSQUERY

from omnispool.errors import Outage
from omnispool.search.query import SearchQuery
from omnispool.search.terms import AllOf, Condition, StartsWith
from omnispool.store.database import Database
from omnispool.store.jobs.queries import JobFilter, filtered
from omnispool.store.tables import ItemRow, JobRow, TranscriptPartRow, UnindexedJobRow

# The full-text index returns all matches unordered, which is slow for a common word. But a common
# word fills a page from the newest parts alone, so this many of those are scanned first.
_NEWEST_PARTS = 500
# Shorter than the API's wait for Postgres, so that a query does not outlive its request.
_LOOKUP_SECONDS = 5
_PLAN_WITH_THE_INDEX = text("""
    SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
        set_config('work_mem', '32MB', true),
        set_config('plan_cache_mode', 'force_custom_plan', true),
        set_config('statement_timeout', :timeout, true)
""")


class Candidate(NamedTuple):
    """A part of a transcript that the index finds for a query, though it may contain no hit."""

    job_id: str
    number: int
    segments: list[list[Any]]
    own_segments: int
    uri: str
    filename: str | None


def read_candidates(
    database: Database,
    owner: str,
    query: SearchQuery,
    wanted: JobFilter,
    start: tuple[str, int] | None,
    count: int,
) -> list[Candidate]:
    """Returns up to `count` candidates from `start`, a (job id, part number), newest job first."""
    with database.transaction() as connection:
        connection.execute(_PLAN_WITH_THE_INDEX, {"timeout": f"{_LOOKUP_SECONDS}s"})
        try:
            return _matching_parts(connection, owner, query, wanted, start, count)
        except exc.OperationalError as error:
            if not isinstance(error.orig, QueryCanceled):
                raise
            raise Outage(
                f"Looking up this search's words took more than {_LOOKUP_SECONDS} seconds."
                " Fewer or rarer words are quicker."
            ) from error


def has_unindexed_jobs(database: Database, owner: str) -> bool:
    """Returns whether any of the owner's transcripts waits to be indexed after an upgrade."""
    jobs = select(UnindexedJobRow).join(JobRow).where(JobRow.owner == owner)
    with database.transaction() as connection:
        return bool(connection.scalar(select(jobs.exists())))


def _matching_parts(
    connection: Connection,
    owner: str,
    query: SearchQuery,
    wanted: JobFilter,
    start: tuple[str, int] | None,
    count: int,
) -> list[Candidate]:
    parts, terms = TranscriptPartRow, _tsquery(query, owner)

    def read(candidates: FromClause, *conditions: ColumnElement[bool]) -> list[Candidate]:
        job_id, number = candidates.c.job_id, candidates.c.number
        chosen = select(job_id, number).where(candidates.c.owner == owner, *conditions)
        if start:
            chosen = chosen.where(
                or_(job_id < start[0], and_(job_id == start[0], number >= start[1]))
            )
        # Filter by the ingestion's items, since it may have reused jobs that another one made.
        if wanted.ingestion:
            its_jobs = select(ItemRow.job_id).filter_by(ingestion_id=wanted.ingestion)
            chosen = chosen.where(job_id.in_(its_jobs))
        narrowed = filtered(chosen, replace(wanted, ingestion=""))
        if narrowed is not chosen:
            chosen = narrowed.where(JobRow.id == job_id)
        first = chosen.order_by(job_id.desc(), number).limit(count).subquery()
        source = JobRow.spec["inputs"][0]
        whole = (
            select(parts.job_id, parts.number, parts.segments, parts.own_segments)
            .add_columns(source["uri"].as_string(), source["filename"].as_string())
            .join(first, and_(first.c.job_id == parts.job_id, first.c.number == parts.number))
            .join(JobRow, JobRow.id == parts.job_id)
        )
        rows = connection.execute(whole.order_by(parts.job_id.desc(), parts.number))
        return list(map(Candidate._make, rows))

    keys = select(parts.job_id, parts.number, parts.owner)
    newest = keys.add_columns(parts.terms).filter_by(owner=owner)
    if start:
        newest = newest.where(parts.job_id <= start[0])
    recent = newest.order_by(parts.job_id.desc(), parts.number).limit(_NEWEST_PARTS).subquery()
    found = read(recent, recent.c.terms.bool_op("@@")(terms))
    if len(found) == count:
        return found
    return read(keys.where(parts.terms.bool_op("@@")(terms)).cte().prefix_with("MATERIALIZED"))


def _tsquery(query: SearchQuery, owner: str) -> ColumnElement[Any]:
    """Returns a tsquery with the terms verbatim, bypassing Postgres's own parser."""
    owners_term = "@" + hashlib.md5(owner.encode(), usedforsecurity=False).hexdigest()
    return cast(f"{_written(query.condition)} & {_quoted(owners_term)}", TSQUERY)


def _written(condition: Condition) -> str:
    if isinstance(condition, str):
        return _quoted(condition)
    if isinstance(condition, StartsWith):
        return f"{_quoted(condition.prefix)}:*"
    operator = " & " if isinstance(condition, AllOf) else " | "
    return f"({operator.join(map(_written, condition.conditions))})"


def _quoted(term: str) -> str:
    return "'" + re.sub(r"['\\]", r"\g<0>\g<0>", term) + "'"
