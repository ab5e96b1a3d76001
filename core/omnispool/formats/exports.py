"""Streams an ingestion's results as JSON Lines or CSV."""

import csv
import io
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from omnispool.formats.export_columns import answer_columns, own_headings, questions_per_shot
from omnispool.schemas.ingestions import Ingestion, ObjectOutcome, SegmentOutcome, ShotOutcome
from omnispool.text import is_in_an_uploaded_folder

CONTENT_TYPES = {
    "jsonl": "application/x-ndjson",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}
_COLUMNS = (
    "uri", "status", "text", "error", "error_code", "language", "duration", "warnings", "metadata",
    "job_id", "reused", "line",
)  # fmt: skip
_SEGMENT_COLUMNS = (
    "uri", "status", "start", "end", "speaker", "channel", "text", "error", "error_code",
    "metadata", "job_id", "line",
)  # fmt: skip
_SHOT_COLUMNS = (
    "uri", "status", "shot", "start", "end", "keyframe", "text", "said", "error", "error_code",
    "metadata", "job_id", "line",
)  # fmt: skip
_OF_A_SPEAKER = ("words_per_minute", "longest_turn", "interruptions")
_BYTE_ORDER_MARK = "\ufeff"  # tells Excel that the file is UTF-8
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def as_json_lines(pages: Iterable[Sequence[BaseModel]]) -> Iterator[str]:
    for page in pages:
        yield "".join(f"{outcome.model_dump_json()}\n" for outcome in page)


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run such text as a formula. A leading apostrophe prevents that.
    if isinstance(value, str) and (
        value[:1] in ("\t", "\r") or value.lstrip().startswith(_FORMULA_STARTS)
    ):
        return f"'{value}"
    return value


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    # Always quote text, since spreadsheets in some locales split unquoted cells at semicolons.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def as_csv(
    ingestion: Ingestion, pages: Iterable[list[ObjectOutcome]], own_columns: Collection[str] = ()
) -> Iterator[str]:
    """Yields a header and a row for each outcome, with a column for each field of an answer."""
    names_speakers = any(map(ingestion.job.get, ("speakers", "speaker_names", "identify")))
    columns = (*_COLUMNS, "speakers") if names_speakers else _COLUMNS
    answers = answer_columns(ingestion, columns)
    headings = [column.heading for column in answers]
    last = _last_columns(ingestion)
    headings += [f"file.{name}" if name in headings else name for name in last]
    if own_columns:
        more = ["shard", "confidence", *(["wer", "cer"] if ingestion.reference_column else [])]
        headings, last = headings + [f"row.{n}" if n in headings else n for n in more], last + more
        headings += own_headings(own_columns, [*columns, *headings])
    figures = _OF_A_SPEAKER if names_speakers else ()
    headings += [f"speakers.{name}" for name in figures]
    separator = "," if headings else ""
    yield _BYTE_ORDER_MARK + ",".join(columns) + separator + csv_lines([headings])
    for page in pages:
        yield csv_lines(
            [
                *_row(outcome, columns),
                *(column.cell(outcome) for column in answers),
                *(getattr(outcome, name) for name in last),
                *map(outcome.metadata.get, own_columns),
                *(_by_speaker(outcome, name) for name in figures),
            ]
            for outcome in page
        )


def _last_columns(ingestion: Ingestion) -> list[str]:
    """Returns the extra columns that are exported when the source is an uploaded folder.

    They follow the standard columns, which thus have the same positions whatever the source.
    """
    return ["path"] if is_in_an_uploaded_folder(ingestion.source or "") else []


def segments_as_csv(ingestion: Ingestion, pages: Iterable[list[SegmentOutcome]]) -> Iterator[str]:
    columns = [*_SEGMENT_COLUMNS, *_last_columns(ingestion)]
    yield _BYTE_ORDER_MARK + ",".join(columns) + "\r\n"
    for page in pages:
        yield csv_lines([cells[name] for name in columns] for cells in map(_cells, page))


def shots_as_csv(ingestion: Ingestion, pages: Iterable[list[ShotOutcome]]) -> Iterator[str]:
    columns, questions = [*_SHOT_COLUMNS, *_last_columns(ingestion)], questions_per_shot(ingestion)
    yield _BYTE_ORDER_MARK + csv_lines([[*columns, *(f"answers.{name}" for name in questions)]])
    for page in pages:
        yield csv_lines(
            [*map(cells.get, columns), *map(cells["answers"].get, questions)]
            for cells in map(_cells, page)
        )


def _cells(outcome: ObjectOutcome | SegmentOutcome | ShotOutcome) -> dict[str, Any]:
    return dict(outcome) | {
        "error": outcome.error and outcome.error.message,
        "error_code": outcome.error and outcome.error.code,
        "metadata": outcome.metadata or None,
    }


def _by_speaker(outcome: ObjectOutcome, figure: str) -> dict[str, Any] | None:
    return {speaker.name: getattr(speaker, figure) for speaker in outcome.speakers or []} or None


def _row(outcome: ObjectOutcome, columns: Sequence[str]) -> list[Any]:
    cells = _cells(outcome) | {
        "warnings": " ".join(warning.code for warning in outcome.warnings),
        "speakers": _by_speaker(outcome, "seconds"),
    }
    return [cells[name] for name in columns]
