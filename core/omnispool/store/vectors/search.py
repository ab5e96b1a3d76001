"""Finds the stored vectors that are nearest to a query's, as one page of hits."""

import json
import re
from dataclasses import replace
from typing import Any

from psycopg.errors import QueryCanceled
from sqlalchemy import Connection, Float, Row, column, exc, literal_column, select, table, text

from omnispool.embeddings.queries import QueryVector
from omnispool.errors import Code, Outage, Refusal
from omnispool.schemas.results import Notice
from omnispool.schemas.search import SearchHit, SearchPage
from omnispool.storage.uris import without_secrets
from omnispool.store.database import Database
from omnispool.store.jobs.queries import JobFilter, filtered
from omnispool.store.tables import ItemRow, JobRow
from omnispool.store.vectors.table import space_of

MOST_HITS = 1000
# An index search considers at least this many candidates (`hnsw.ef_search`). More improve recall.
_LEAST_CANDIDATES = 200
_LOOKUP_SECONDS = 5
_OF_A_HIT = ("job_id", "kind", "start", "end", "shot", "text")
_VECTORS = table("vectors", *map(column, _OF_A_HIT))
# For an approximate search, `enable_sort` is turned off. That makes Postgres use the HNSW index of
# the owner's vectors, if there is one.
_PLAN = text("""
    SELECT set_config('enable_sort', :is_exact, true), set_config('jit', 'off', true),
        set_config('hnsw.ef_search', :candidates, true),
        set_config('hnsw.iterative_scan', 'relaxed_order', true),
        set_config('statement_timeout', :timeout, true)
""")
_NOTHING_EMBEDDED = Notice(
    code="nothing_embedded",
    message="No job that this search covers has vectors from the deployed model. Submit jobs with "
    "`embed`, or embed stored ones.",
)


def search_nearest(
    database: Database, owner: str, query: QueryVector, wanted: JobFilter, limit: int, after: str
) -> SearchPage:
    """Returns one page. `after` is the previous page's `last_id`, which counts the hits so far."""
    if not re.fullmatch("[0-9]{0,4}", after):
        raise Refusal(Code.INVALID_REQUEST, "`after` should be a page's `last_id`.", param="after")
    first = int(after or 0)
    count = min(MOST_HITS, first + limit + 1)
    with database.transaction() as connection:
        rows = _nearest(connection, owner, query, wanted, count, is_exact=False)
        if len(rows) < count:  # an HNSW scan stops early if the filters reject most of its rows
            rows = _nearest(connection, owner, query, wanted, count, is_exact=True)
    hits = [
        SearchHit.model_validate(
            row._asdict()
            | {"job": row.job_id, "uri": without_secrets(row.uri), "score": round(-row.distance, 4)}
        )
        for row in rows[first : first + limit]
    ]
    return SearchPage(
        data=hits,
        has_more=len(rows) > first + limit,
        last_id=str(first + len(hits)) if hits else None,
        warnings=[] if rows else [_NOTHING_EMBEDDED],
    )


def _nearest(
    connection: Connection,
    owner: str,
    query: QueryVector,
    wanted: JobFilter,
    count: int,
    is_exact: bool,
) -> list[Row[Any]]:
    # The space and the type are literals, not parameters, so that Postgres can match the partial
    # index. For an exact search, adding 0 to the distance keeps that index from being used.
    kind, space = f"halfvec({len(query.vector)})", space_of(owner, query.weights)
    product = f"embedding::{kind} <#> '{json.dumps(query.vector)}'::{kind}"
    distance = literal_column(f"({product}) + 0" if is_exact else product, Float).label("distance")
    source = JobRow.spec["inputs"][0]
    chosen = (
        select(*_VECTORS.columns, distance)
        .join(JobRow, JobRow.id == _VECTORS.c.job_id)
        .where(text(f"space = '{space}'"), JobRow.owner == owner, JobRow.status == "succeeded")
    )
    # Filter by the ingestion's items, since it may have reused jobs that another one made.
    if wanted.ingestion:
        its_jobs = select(ItemRow.job_id).filter_by(ingestion_id=wanted.ingestion)
        chosen = chosen.where(JobRow.id.in_(its_jobs))
    best = (
        filtered(chosen, replace(wanted, ingestion="")).order_by(distance).limit(count).subquery()
    )
    names = (source[name].as_string().label(name) for name in ("uri", "filename"))
    plan = {"is_exact": str(is_exact), "timeout": f"{_LOOKUP_SECONDS}s"}
    connection.execute(_PLAN, plan | {"candidates": str(max(_LEAST_CANDIDATES, count))})
    try:
        rows = connection.execute(select(best, *names).join(JobRow, JobRow.id == best.c.job_id))
    except exc.OperationalError as error:
        if not isinstance(error.orig, QueryCanceled):
            raise
        message = f"Comparing this search's vectors took more than {_LOOKUP_SECONDS} seconds."
        raise Outage(message) from error
    return sorted(rows, key=lambda row: (row.distance, row.job_id, row.start))
