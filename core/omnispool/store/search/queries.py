"""Finding hits in one owner's transcripts, the newest job's first."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, Row, and_, cast, or_, select, text
from sqlalchemy.dialects.postgresql import TSQUERY

from omnispool.errors import Code, Refusal
from omnispool.schemas.search import SearchHit, SearchPage
from omnispool.search import SearchQuery
from omnispool.storage.uris import without_secrets
from omnispool.store.database import Database
from omnispool.store.jobs.queries import JobFilter, filtered
from omnispool.store.tables import ItemRow, JobRow, TranscriptPartRow
from omnispool.text import join_phrases

# The index gives all matches in no order, which is slow for a common word. But a common word
# fills a page from the newest parts alone, so those are tried first.
_NEWEST_PARTS = 500
# Each read goes through the index again, so they grow if their parts give too few hits.
_FIRST_READ_PARTS, _MOST_PARTS_A_READ = 25, 400
_PLAN_WITH_THE_INDEX = text("""
    SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true),
        set_config('work_mem', '32MB', true),
        set_config('plan_cache_mode', 'force_custom_plan', true)
""")


class _Place(NamedTuple):
    job_id: str
    part: int
    segment: int


def search(
    database: Database, owner: str, query: SearchQuery, wanted: JobFilter, limit: int, after: str
) -> SearchPage:
    """Returns one page of hits. `after` is the `last_id` of the page before, or empty."""
    found = list(islice(_hits(database, owner, query, wanted, _parse_place(after)), limit + 1))
    last_id = ".".join(map(str, found[:limit][-1][0])) if found else None
    hits = [hit for _, hit in found[:limit]]
    return SearchPage(data=hits, has_more=len(found) > limit, last_id=last_id)


def _parse_place(after: str) -> _Place | None:
    if not after:
        return None
    if place := re.fullmatch(r"(\w+)\.([0-9]{1,9})\.([0-9]{1,9})", after):
        return _Place(place[1], int(place[2]), int(place[3]))
    raise Refusal(Code.INVALID_REQUEST, "`after` should be a page's `last_id`.", param="after")


def _hits(
    database: Database, owner: str, query: SearchQuery, wanted: JobFilter, after: _Place | None
) -> Iterator[tuple[_Place, SearchHit]]:
    start = (after.job_id, after.part) if after else None
    count = _FIRST_READ_PARTS
    while True:
        with database.transaction() as connection:
            parts = _matching_parts(connection, owner, query, wanted, start, count)
        for part in parts:
            for first, last in query.find([said for _, _, said in part.segments]):
                place = _Place(part.job_id, part.number, first)
                was_given = after and place[:2] == after[:2] and first <= after.segment
                if first < part.own_segments and not was_given:
                    yield place, _hit(part, part.segments[first : last + 1])
        if len(parts) < count:
            return
        start, count = (parts[-1].job_id, parts[-1].number + 1), min(2 * count, _MOST_PARTS_A_READ)


def _hit(part: Row[Any], segments: list[list[Any]]) -> SearchHit:
    source = part.inputs[0]
    return SearchHit(
        job=part.job_id,
        uri=without_secrets(source["uri"]),
        filename=source.get("filename"),
        start=segments[0][0],
        end=max(end for _, end, _ in segments),
        text=join_phrases([said for _, _, said in segments]),
    )


def _matching_parts(
    connection: Connection,
    owner: str,
    query: SearchQuery,
    wanted: JobFilter,
    start: tuple[str, int] | None,
    count: int,
) -> list[Row[Any]]:
    parts, terms = TranscriptPartRow, _tsquery(query, owner)

    def read(candidates: FromClause, *conditions: ColumnElement[bool]) -> list[Row[Any]]:
        job_id, number = candidates.c.job_id, candidates.c.number
        chosen = select(job_id, number).where(candidates.c.owner == owner, *conditions)
        if start:
            chosen = chosen.where(
                or_(job_id < start[0], and_(job_id == start[0], number >= start[1]))
            )
        if wanted.ingestion:  # by its items, since it may have reused another's jobs
            its_jobs = select(ItemRow.job_id).filter_by(ingestion_id=wanted.ingestion)
            chosen = chosen.where(job_id.in_(its_jobs))
        narrowed = filtered(chosen, replace(wanted, ingestion=""))
        if narrowed is not chosen:
            chosen = narrowed.where(JobRow.id == job_id)
        first = chosen.order_by(job_id.desc(), number).limit(count).subquery()
        whole = (
            select(parts.job_id, parts.number, parts.segments, parts.own_segments)
            .add_columns(JobRow.spec["inputs"].label("inputs"))
            .join(first, and_(first.c.job_id == parts.job_id, first.c.number == parts.number))
            .join(JobRow, JobRow.id == parts.job_id)
        )
        return list(connection.execute(whole.order_by(parts.job_id.desc(), parts.number)))

    connection.execute(_PLAN_WITH_THE_INDEX)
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
    """Returns one that needs all the terms as they are, with none of Postgres's own parsing."""
    owners_term = "@" + hashlib.md5(owner.encode(), usedforsecurity=False).hexdigest()
    whole = map(_quoted, [*sorted(query.terms), owners_term])
    beginnings = (f"{_quoted(term)}:*" for term in sorted(query.beginnings))
    return cast(" & ".join([*whole, *beginnings]), TSQUERY)


def _quoted(term: str) -> str:
    return "'" + re.sub(r"['\\]", r"\g<0>\g<0>", term) + "'"
