"""Adds transcripts to the search index. Their rows are deleted along with their job's."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Connection, delete, select, text

from omnispool.schemas.results import Result, Segment
from omnispool.search.analysis import AnalysedText
from omnispool.search.query import MAX_QUERY_TOKENS
from omnispool.search.terms import terms_of
from omnispool.store.database import Database
from omnispool.store.jobs.results import STORED_BYTES, count_in_a_batch
from omnispool.store.tables import JobRow, TranscriptPartRow, UnindexedJobRow
from omnispool.transcripts.timeline import screen_segments, shot_at

# A transcript is indexed in parts of about this many tokens, or 15 minutes of speech. Parts are
# kept small because a search reads each matching one whole.
_TOKENS_PER_PART = 2000
_JOBS_PER_BATCH = 200
# A hash of the owner is added as a term, so that the index skips other owners' transcripts.
_ADD_PART = text("""
    INSERT INTO transcript_parts (job_id, number, owner, terms, segments, own_segments)
    SELECT id, :number, owner,
        array_to_tsvector(string_to_array(:terms, E'\\n') || ('@' || md5(owner))),
        CAST(:segments AS json), :own_segments
    FROM jobs WHERE id = :job_id AND (:is_on_screen OR spec ->> 'task' <> 'ask')
    ON CONFLICT DO NOTHING
""")
_IS_TRANSLATION = JobRow.spec["task"].as_string() == "translate"
_STORED_SEGMENTS = text("""
    SELECT id, segment.* FROM jobs, ROWS FROM (
        json_to_recordset(result -> 'segments')
            AS (start float8, "end" float8, text text, language text)
    ) WITH ORDINALITY AS segment
    WHERE id = ANY(:job_ids) ORDER BY id, ordinality
""")


@dataclass(frozen=True)
class Part:
    """One row of the index: some consecutive segments of a transcript, and their terms.

    The first `own_segments` belong to this part. The rest repeat the start of the next part, so
    that a phrase which crosses the boundary is found.
    """

    number: int
    terms: str  # separated by newlines
    segments: str  # as JSON
    own_segments: int
    is_on_screen: bool = False


def parts_of_results(database: Database, results: dict[str, Result]) -> dict[str, list[Part]]:
    """Cuts each job's result into parts. Call it outside a transaction, as it can take seconds."""
    # A translation must be indexed as English, but only the job's row says whether a result is one.
    # Look that up only for the results with speech in another language.
    foreign = [
        job_id
        for job_id, result in results.items()
        if {result.language, *(segment.language for segment in result.segments)} - {None, "en"}
    ]
    translations: Sequence[str] = []
    if foreign:
        with database.transaction() as connection:
            jobs = select(JobRow.id).where(JobRow.id.in_(foreign), _IS_TRANSLATION)
            translations = connection.scalars(jobs).all()
    return {
        job_id: _parts_of_result(result, job_id in translations)
        for job_id, result in results.items()
    }


def _parts_of_result(result: Result, is_translation: bool) -> list[Part]:
    shots = result.shots or []
    seen = [["speech", shot_at(shots, each.start)] for each in result.segments] if shots else None
    parts = parts_of(result.segments, result.language, is_translation, seen)
    written = screen_segments(shots)
    seen = [["screen", index if shots[index].keyframe else None] for index in written]
    return parts + [
        replace(part, number=len(parts) + part.number, is_on_screen=True)
        for part in parts_of(list(written.values()), result.language, False, seen)
    ]


def parts_of(
    segments: Sequence[Segment],
    language: str | None = None,
    is_translation: bool = False,
    kinds_and_shots: Sequence[Sequence[Any]] | None = None,
) -> list[Part]:
    """Cuts a transcript into parts. `language` is that of the segments that have none."""
    # A translation is in English, though its segments have the language that was spoken.
    languages = ["en" if is_translation else each.language or language for each in segments]
    words = [AnalysedText(segment.text) for segment in segments]
    sizes = [len(each.tokens) for each in words]

    def end_of(start: int, wanted: int) -> int:
        while start < len(words) and wanted > 0:
            start, wanted = start + 1, wanted - sizes[start]
        return start

    parts: list[Part] = []
    first = 0
    while first < len(segments):
        own_end = end_of(first, _TOKENS_PER_PART)
        end = end_of(own_end, MAX_QUERY_TOKENS)
        terms = terms_of(list(zip(words[first:end], languages[first:end], strict=True)))
        rows = [
            [segment.start, segment.end, segment.text, languages[index]]
            for index, segment in enumerate(segments[first:end], first)
        ]
        for row, more in zip(rows, (kinds_and_shots or [])[first:end], strict=False):
            row.extend(more)
        as_json = json.dumps(rows, ensure_ascii=False, separators=(",", ":"))
        parts.append(Part(len(parts), "\n".join(terms), as_json, own_end - first))
        first = own_end
    return parts


def add_parts(connection: Connection, parts_by_job: dict[str, list[Part]]) -> None:
    """Indexes jobs whose rows the caller has locked. The answers of `ask` jobs are skipped."""
    rows = [{"job_id": id_} | vars(part) for id_, parts in parts_by_job.items() for part in parts]
    if rows:
        connection.execute(_ADD_PART, rows)


def index_earlier_jobs(database: Database) -> bool:
    """Reindexes some jobs that an earlier release finished. Returns whether it indexed any."""
    newest = select(UnindexedJobRow.job_id).order_by(UnindexedJobRow.job_id.desc())
    with database.transaction() as connection:
        sizes = connection.execute(
            select(JobRow.id, STORED_BYTES).where(JobRow.id.in_(newest.limit(_JOBS_PER_BATCH)))
        ).all()
        job_ids = [job_id for job_id, _ in sizes[: count_in_a_batch([size for _, size in sizes])]]
        rows = connection.execute(_STORED_SEGMENTS, {"job_ids": job_ids}).all()
        about = select(JobRow.id, JobRow.result["language"].as_string(), _IS_TRANSLATION)
        stored = connection.execute(about.where(JobRow.id.in_(job_ids))).all()
    segments: dict[str, list[Segment]] = {job_id: [] for job_id in job_ids}
    for row in rows:
        segment = Segment(start=row.start, end=row.end, text=row.text, language=row.language)
        segments[row.id].append(segment)
    parts = {
        job_id: parts_of(segments[job_id], language, is_translation)
        for job_id, language, is_translation in stored
    }
    with database.transaction() as connection:
        # Lock the jobs before their index rows, as erasure does, to avoid a deadlock. Jobs that are
        # already locked are indexed by a later call.
        jobs = select(JobRow.id).where(JobRow.id.in_(job_ids))
        locked = connection.scalars(jobs.with_for_update(key_share=True, skip_locked=True)).all()
        # Index only the jobs that are still in `unindexed_jobs`. A correction since the read above
        # has taken its job out of that table, and has stored newer parts.
        unlist = delete(UnindexedJobRow).where(UnindexedJobRow.job_id.in_(locked))
        due = connection.scalars(unlist.returning(UnindexedJobRow.job_id)).all()
        connection.execute(delete(TranscriptPartRow).where(TranscriptPartRow.job_id.in_(due)))
        add_parts(connection, {job_id: parts[job_id] for job_id in due})
    return bool(locked)
