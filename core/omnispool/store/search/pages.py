"""Builds one page of search hits, by checking the index's candidates until it is full.

A page also ends when its time is up. Its `last_id` records where it stopped, so the next page
misses no hit.
"""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from omnispool.errors import Code, Refusal
from omnispool.schemas.results import Notice
from omnispool.schemas.search import SearchHit, SearchPage
from omnispool.search.query import SearchQuery, Text
from omnispool.storage.uris import without_secrets
from omnispool.store.database import Database
from omnispool.store.jobs.queries import JobFilter
from omnispool.store.search.queries import Candidate, has_unindexed_jobs, read_candidates
from omnispool.text import join_phrases

_CPU_SECONDS_PER_PAGE = 0.25
# A page of hits starts no new query to Postgres after this long. Transcript parts that are already
# fetched are still searched, so that a slow query's rows are not wasted.
_READING_SECONDS_PER_PAGE = 1.0
_BYTES_PER_PAGE = 5_000_000
# A page's first query fetches the first number of transcript parts. Each further query fetches
# twice as many, up to the second number, since every query repeats the index search.
_FIRST_READ_PARTS, _MAX_PARTS_PER_READ = 25, 400
_END_OF_PART = 999_999_999  # a segment number that means "this part is finished"
_STILL_INDEXING = Notice(
    code="still_indexing",
    message="Hits may be missing: the scheduler is still indexing transcripts from before the"
    " upgrade, the newest first.",
)


class _Cursor(NamedTuple):
    job_id: str
    part: int
    segment: int

    @property
    def next_to_read(self) -> tuple[str, int]:
        return self.job_id, self.part + (self.segment == _END_OF_PART)


@dataclass
class _Page:
    limit: int
    # How far the search has got. Every hit up to this place is on this page or an earlier one.
    cursor: _Cursor | None
    warnings: list[Notice]
    hits: list[SearchHit] = field(default_factory=list)
    size: int = 0

    def add(self, cursor: _Cursor, hit: SearchHit) -> bool:
        """Adds a hit if it fits, and returns whether it did. The first hit always fits."""
        size = self.size + len(hit.model_dump_json().encode())
        if self.hits and (len(self.hits) == self.limit or size > _BYTES_PER_PAGE):
            return False
        self.hits.append(hit)
        self.cursor, self.size = cursor, size
        return True

    def finish(self, *, has_more: bool) -> SearchPage:
        last_id = (
            ".".join(map(str, self.cursor)) if self.cursor and (has_more or self.hits) else None
        )
        return SearchPage(
            data=self.hits, has_more=has_more, last_id=last_id, warnings=self.warnings
        )


def search(
    database: Database,
    owner: str,
    query: SearchQuery,
    wanted: JobFilter,
    limit: int,
    after: str,
    is_abandoned: Callable[[], bool] = lambda: False,
) -> SearchPage:
    """Returns one page of hits. `after` is the previous page's `last_id`, or empty.

    At least one part is checked however little time there is, so paging always makes progress.
    """
    warnings = [_STILL_INDEXING] if has_unindexed_jobs(database, owner) else []
    page, count = _Page(limit, _parse_cursor(after), warnings), _FIRST_READ_PARTS
    cpu_limit = time.thread_time() + _CPU_SECONDS_PER_PAGE
    reading_limit = time.monotonic() + _READING_SECONDS_PER_PAGE
    while True:
        start = page.cursor.next_to_read if page.cursor else None
        parts = read_candidates(database, owner, query, wanted, start, count)
        has_more_parts = len(parts) == count
        for part in parts:
            for cursor, hit in _hits_in(part, query, page.cursor):
                if not page.add(cursor, hit):
                    return page.finish(has_more=True)
            page.cursor = _Cursor(part.job_id, part.number, _END_OF_PART)
            if time.thread_time() >= cpu_limit or is_abandoned():
                return page.finish(has_more=has_more_parts or part is not parts[-1])
        if not has_more_parts or time.monotonic() >= reading_limit:
            return page.finish(has_more=has_more_parts)
        count = min(2 * count, _MAX_PARTS_PER_READ)


def _parse_cursor(after: str) -> _Cursor | None:
    if not after:
        return None
    if cursor := re.fullmatch(r"(\w+)\.([0-9]{1,9})\.([0-9]{1,9})", after):
        return _Cursor(cursor[1], int(cursor[2]), int(cursor[3]))
    raise Refusal(Code.INVALID_REQUEST, "`after` should be a page's `last_id`.", param="after")


def _hits_in(
    part: Candidate, query: SearchQuery, after: _Cursor | None
) -> Iterator[tuple[_Cursor, SearchHit]]:
    for first, last in query.find([Text(*segment[2:4]) for segment in part.segments]):
        cursor = _Cursor(part.job_id, part.number, first)
        was_given = after and cursor[:2] == after[:2] and first <= after.segment
        if first < part.own_segments and not was_given:
            segments = part.segments[first : last + 1]
            hit = SearchHit(
                job=part.job_id,
                uri=without_secrets(part.uri),
                filename=part.filename,
                start=segments[0][0],
                end=max(end for _, end, *_ in segments),
                text=join_phrases([said for _, _, said, *_ in segments]),
                **dict(zip(("kind", "shot"), segments[0][4:], strict=False)),
            )
            yield cursor, hit
