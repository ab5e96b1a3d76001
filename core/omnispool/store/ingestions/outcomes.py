"""What became of each of an ingestion's objects."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, SQLColumnExpression, and_, case, func, select, text, true
from sqlalchemy.orm import aliased

from omnispool.datasets.column_types import ColumnTypes
from omnispool.datasets.scores import Errors, errors_of
from omnispool.errors import Code
from omnispool.formats.export_columns import questions_per_shot
from omnispool.ingestions.spec import ItemState
from omnispool.schemas.ingestions import (
    Ingestion,
    ObjectOutcome,
    Scores,
    SegmentOutcome,
    ShotOutcome,
)
from omnispool.schemas.results import AnswerPart, Result
from omnispool.storage.uris import without_secrets
from omnispool.store.database import Database
from omnispool.store.jobs.queries import error_of
from omnispool.store.jobs.results import STORED_BYTES, count_in_a_batch, load_results
from omnispool.store.tables import IngestionRow, ItemRow, JobRow
from omnispool.text import path_in_folder
from omnispool.transcripts.timeline import Speech

_FIRST_PAGE, _EXPORT_PAGE, _COLUMN_BYTES_A_PAGE = 50, 1000, 32 * 1024**2
_STATUS_OF_STATE: dict[ItemState, str] = {
    "reused": "succeeded",
    "invalid": "failed",
    "pending": "queued",
}
# Postgres extracts the exported fields, so that a result's segments are sent only when wanted.
_EXPORTED_FIELDS = """
    SELECT id, exported.* FROM jobs, json_to_record(result)
        AS exported (
            text text, language text, duration float8, confidence float8, "json" json,
            warnings json, speakers json, answers json{more}
        )
    WHERE id = ANY(:job_ids) AND result IS NOT NULL
"""
# Postgres extracts the segments too, and leaves out their words.
_EXPORTED_SEGMENTS = text("""
    SELECT id, segment.* FROM jobs, ROWS FROM (
        json_to_recordset(result -> 'segments')
            AS (start float8, "end" float8, speaker text, channel integer, text text)
    ) WITH ORDINALITY AS segment
    WHERE id = ANY(:job_ids) ORDER BY id, ordinality
""")
JOB_ERASED = {
    "code": Code.JOB_ERASED,
    "message": "Its job was erased or has passed its retention. Output files were not removed.",
}


class WholeOutcome(ObjectOutcome):
    # The result's segments, as the stored JSON, without validation.
    segments: Any = None


class Extent(NamedTuple):
    """Says how far an ingestion has been listed, and which columns its rows have up to there."""

    last_item: int
    column_types: ColumnTypes


def extent_of(database: Database, ingestion_id: str) -> Extent:
    last = select(func.max(ItemRow.id)).filter_by(ingestion_id=ingestion_id).scalar_subquery()
    query = select(last, IngestionRow.listing["column_types"]).where(
        IngestionRow.id == ingestion_id
    )
    with database.transaction() as connection:
        last_item, column_types = connection.execute(query).first() or (None, None)
    return Extent(last_item or 0, column_types or {})


def outcomes(
    database: Database,
    ingestion: Ingestion,
    states: tuple[ItemState, ...] = (),
    *,
    up_to: int | None = None,
    with_segments: bool = False,
) -> Iterator[list[ObjectOutcome]]:
    """Yields an outcome for each item, a page at a time.

    No transaction is open between pages, since the reader may be a slow client.
    """
    for page, _ in _scored_outcomes(database, ingestion, states, up_to, with_segments):
        yield page


def scores_of(database: Database, ingestion: Ingestion) -> Scores | None:
    """Returns the error rates over all succeeded rows, or None without a reference column."""
    if not ingestion.reference_column:
        return None
    return sum(
        (errors for _, errors in _scored_outcomes(database, ingestion)), Errors()
    ).as_scores()


def _scored_outcomes(
    database: Database,
    ingestion: Ingestion,
    states: tuple[ItemState, ...] = (),
    up_to: int | None = None,
    with_segments: bool = False,
) -> Iterator[tuple[list[ObjectOutcome], Errors]]:
    of_jobs = (JobRow.status.label("job_status"), JobRow.labels)
    kind = WholeOutcome if with_segments else ObjectOutcome
    for rows in item_pages(database, ingestion.id, of_jobs, states, up_to):
        results = _exported_fields(database, rows, with_segments)
        page = [kind.model_validate(_fields(r, ingestion, results.get(r.job_id))) for r in rows]
        errors = (_score(outcome, ingestion) for outcome in page if ingestion.reference_column)
        yield page, sum(errors, Errors())


def _score(outcome: ObjectOutcome, ingestion: Ingestion) -> Errors:
    errors = errors_of(outcome, ingestion)
    if errors.rows:
        outcome.wer, outcome.cer = errors.wer, errors.cer
    return errors


def item_pages(
    database: Database,
    ingestion_id: str,
    of_jobs: Sequence[SQLColumnExpression[Any]],
    states: tuple[ItemState, ...] = (),
    up_to: int | None = None,
) -> Iterator[list[Row[Any]]]:
    """Yields the items in order, each with the given columns of its job.

    A repeated row keeps its own id, line and shard, and takes its other columns from the row that
    it repeats. A page is small enough for the results of all its jobs to be loaded at once.
    """
    its_own = ("id", "line", "shard", "repeats")
    earlier = aliased(ItemRow)
    columns = [
        column
        if column.name in its_own
        else case((earlier.id.is_(None), column), else_=getattr(earlier, column.name))
        for column in ItemRow.__table__.columns
    ]
    is_earlier = and_(earlier.ingestion_id == ingestion_id, earlier.identity == ItemRow.repeats)
    query = (
        select(
            *(c.label(own.name) for c, own in zip(columns, ItemRow.__table__.columns, strict=True))
        )
        .add_columns(*of_jobs, STORED_BYTES.label("size"))
        .select_from(ItemRow)
        .outerjoin(earlier, is_earlier)
        .outerjoin(JobRow, JobRow.id == func.coalesce(earlier.job_id, ItemRow.job_id))
        .where(ItemRow.ingestion_id == ingestion_id)
        .where(ItemRow.state.in_(states) if states else true())
        .where(true() if up_to is None else ItemRow.id <= up_to)
        .order_by(ItemRow.id)
    )
    after, limit = 0, _FIRST_PAGE
    while True:
        with database.transaction() as connection:
            rows: list[Any] = list(connection.execute(query.where(ItemRow.id > after).limit(limit)))
        if not rows:
            return
        # An item's data set columns can be large. To bound memory, choose how many rows to read
        # next from the longest row that was just read.
        after, longest = rows[-1].id, max(len(row.columns or "") for row in rows)
        limit = min(_EXPORT_PAGE, _COLUMN_BYTES_A_PAGE // (longest + 1))
        while rows:
            count = count_in_a_batch([row.size for row in rows])
            page, rows = rows[:count], rows[count:]
            yield page


def segment_outcomes(
    database: Database, ingestion: Ingestion, up_to: int | None = None
) -> Iterator[list[SegmentOutcome]]:
    """Yields a row for each segment, page by page, in the order of the objects."""
    for page in outcomes(database, ingestion, up_to=up_to):
        job_ids = [outcome.job_id for outcome in page if outcome.status == "succeeded"]
        segments = defaultdict(list)
        with database.transaction() as connection:
            for row in connection.execute(_EXPORTED_SEGMENTS, {"job_ids": job_ids}):
                segments[row.id].append(row._asdict())
        yield [
            SegmentOutcome.model_validate(dict(outcome) | segment)
            for outcome in page
            for segment in segments.get(outcome.job_id) or [{}]
        ]


def shot_outcomes(
    database: Database, ingestion: Ingestion, up_to: int | None = None
) -> Iterator[list[ShotOutcome]]:
    """Yields a row for each shot, page by page, in the order of the objects."""
    for page in outcomes(database, ingestion, up_to=up_to):
        results = load_results(
            database, [o.job_id for o in page if o.job_id and o.status == "succeeded"]
        )
        yield [
            ShotOutcome.model_validate(dict(outcome) | {"text": None, "answers": {}} | shot)
            for outcome in page
            for shot in _shots_in(results.get(outcome.job_id or ""), ingestion) or [{}]
        ]


def _shots_in(result_json: str | None, ingestion: Ingestion) -> list[dict[str, Any]]:
    if result_json is None:
        return []
    result = Result.model_validate_json(result_json)
    speech, answers = Speech(result.segments), result.answers or {}
    per_shot = {
        name: answer.parts
        for name in questions_per_shot(ingestion)
        if (answer := answers.get(name)) and answer.parts
    }
    return [
        dict(shot)
        | {"shot": index, "said": speech.between(shot.start, shot.end)}
        | {"answers": {name: _value_of(parts[index]) for name, parts in per_shot.items()}}
        for index, shot in enumerate(result.shots or [])
    ]


def _value_of(part: AnswerPart) -> Any:
    return part.text if part.parsed is None else part.parsed


def _exported_fields(
    database: Database, items: list[Row[Any]], with_segments: bool
) -> dict[str, dict[str, Any]]:
    job_ids = [item.job_id for item in items if item.state in ("succeeded", "reused")]
    if not job_ids:
        return {}
    with database.transaction() as connection:
        query = text(_EXPORTED_FIELDS.format(more=", segments json" if with_segments else ""))
        rows = connection.execute(query, {"job_ids": job_ids})
        return {row.id: row._asdict() for row in rows}


def status_of(state: ItemState, job_status: str | None, ingestion: Ingestion) -> str:
    """Returns an object's status as users see it."""
    status = _STATUS_OF_STATE.get(state, state)
    if status == "active":  # an item runs until its outputs are written, even after its job ends
        status = "queued" if job_status == "queued" else "running"
    return "cancelled" if status == "queued" and ingestion.status == "cancelled" else status


def _metadata(row: Row[Any], ingestion: Ingestion) -> dict[str, Any]:
    """Returns an item's metadata, including its data set columns, even if it has no job."""
    if row.labels is not None and row.columns is None:
        return dict(row.labels)
    own = json.loads(row.columns) if row.columns else json.loads(row.fields or "{}").get("metadata")
    is_erased = row.error_code == Code.JOB_ERASED
    return {} if is_erased else ingestion.job.get("metadata", {}) | (own or {})


def _fields(row: Row[Any], ingestion: Ingestion, result: dict[str, Any] | None) -> dict[str, Any]:
    status = status_of(row.state, row.job_status, ingestion)
    fields = {
        "uri": without_secrets(row.uri),
        "status": status,
        "error": error_of(row),
        "metadata": _metadata(row, ingestion),
        "job_id": row.job_id,
        "reused": row.state == "reused",
        "repeated": row.repeats is not None,
        "shard": row.shard,
        "line": row.line,
        "name": row.name,
        "path": path_in_folder(row.uri),
    }
    if status == "succeeded":
        fields |= result or {"status": "failed", "error": JOB_ERASED}
    return fields
