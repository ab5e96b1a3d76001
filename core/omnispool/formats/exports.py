"""An ingestion's results as a stream of JSON Lines or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any

from omnispool.schemas.ingestions import Ingestion, ObjectOutcome

Pages = Iterable[list[ObjectOutcome]]

_COLUMNS = (
    "uri", "status", "text", "error", "error_code", "language", "duration", "warnings", "metadata",
    "job_id", "reused", "line",
)  # fmt: skip
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def as_json_lines(pages: Pages) -> Iterator[str]:
    """Yields a line of JSON for each outcome, a page at a time."""
    for page in pages:
        yield "".join(f"{outcome.model_dump_json()}\n" for outcome in page)


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run it as a formula. The apostrophe makes it text.
    if isinstance(value, str) and (
        value[:1] in ("\t", "\r") or value.lstrip().startswith(_FORMULA_STARTS)
    ):
        return f"'{value}"
    return value


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    # Text is always quoted, so a semicolon in it cannot start a cell in any locale.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def as_csv(ingestion: Ingestion, pages: Pages) -> Iterator[str]:
    """Yields a header and a row for each outcome, with a column for each field of the schema."""
    answer_fields = list(ingestion.job.get("json_schema", {}).get("properties", {}))
    headings = [f"json.{name}" if name in _COLUMNS else name for name in answer_fields]
    # The byte order mark is how Excel knows that this is UTF-8.
    separator = "," if headings else ""
    yield "\ufeff" + ",".join(_COLUMNS) + separator + _csv([headings])
    for page in pages:
        yield _csv(_row(outcome, answer_fields) for outcome in page)


def _row(outcome: ObjectOutcome, answer_fields: list[str]) -> list[Any]:
    cells = dict(outcome) | {
        "error": outcome.error and outcome.error.message,
        "error_code": outcome.error and outcome.error.code,
        "warnings": " ".join(warning.code for warning in outcome.warnings),
        "metadata": outcome.metadata or None,
    }
    answer = outcome.parsed if isinstance(outcome.parsed, dict) else {}
    return [*(cells[name] for name in _COLUMNS), *map(answer.get, answer_fields)]
