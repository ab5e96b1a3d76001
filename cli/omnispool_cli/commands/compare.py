"""`omnispool compare`."""

import heapq
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated, Any, NamedTuple

import typer

from omnispool.client import Client
from omnispool.datasets.scores import Errors, count_errors, errors_of, spoken_text
from omnispool.errors import Code, Refusal
from omnispool.schemas.ingestions import Ingestion, ObjectOutcome
from omnispool.text import counted
from omnispool_cli.connection import DataDir, connect
from omnispool_cli.terminal import AsJson, print_json, print_table, without_control_characters

_SHOWN_CHARACTERS = 400

IngestionId = Annotated[str, typer.Argument(metavar="ID", help="An ingestion's.")]


class _Side(NamedTuple):
    """One ingestion's result for a row of the data set."""

    outcome: ObjectOutcome
    text: str
    errors: Errors

    @classmethod
    def of(cls, outcome: ObjectOutcome, ingestion: Ingestion) -> "_Side":
        return cls(outcome, spoken_text(outcome, ingestion), errors_of(outcome, ingestion))


def compare(
    first_id: IngestionId,
    second_id: IngestionId,
    rows: Annotated[int, typer.Option(min=0, help="How many rows to show.")] = 10,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Set two ingestions of one data set side by side, with the rows that differ most."""
    with connect(data_dir) as client:
        ingestions = [client.ingestion(first_id), client.ingestion(second_id)]
        comparison = _comparison(client, ingestions, rows)
    print_json(comparison) if as_json else _print(comparison)


def _key_of(outcome: ObjectOutcome) -> str:
    """Returns a key for the row that does not depend on where its data set is stored."""
    if outcome.line is None:
        return outcome.name
    return json.dumps([outcome.shard, outcome.line, outcome.uri.rpartition("/")[2]])


def _common_rows(client: Client, first: Ingestion, second: Ingestion) -> Iterator[list[_Side]]:
    """Yields the rows that succeeded in both ingestions, whose samples and order may differ."""
    with closing(sqlite3.connect("")) as spool:  # a temporary file, so that memory does not grow
        spool.execute("CREATE TABLE rows (key TEXT PRIMARY KEY, outcome TEXT)")
        done = (each for each in client.outcomes(first.id) if each.status == "succeeded")
        stored = ((_key_of(each), each.model_dump_json()) for each in done)
        spool.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?)", stored)
        for outcome in client.outcomes(second.id):
            found = spool.execute("SELECT outcome FROM rows WHERE key = ?", [_key_of(outcome)])
            if outcome.status == "succeeded" and (row := found.fetchone()):
                earlier = ObjectOutcome.model_validate_json(row[0])
                yield [_Side.of(earlier, first), _Side.of(outcome, second)]


def _comparison(client: Client, ingestions: list[Ingestion], shown: int) -> dict[str, Any]:
    totals, common, differing = [Errors(), Errors()], 0, 0
    most: list[tuple[int, int, dict[str, Any]]] = []
    for sides in _common_rows(client, *ingestions):
        totals = [total + side.errors for total, side in zip(totals, sides, strict=True)]
        edits = count_errors(sides[0].text, sides[1].text).word_errors
        common, differing = common + 1, differing + bool(edits)
        if edits:
            push = heapq.heappush if len(most) < shown else heapq.heappushpop
            push(most, (edits, -common, _difference(sides, edits, ingestions)))
    if not common:
        message = "No row has succeeded in both. Are they of the same data set, and have they run?"
        raise Refusal(Code.INVALID_REQUEST, message)
    return {
        "rows": common,
        "differing_rows": differing,
        "ingestions": [
            {"id": each.id, "model": each.job.get("model"), "status": each.status}
            | {"failed": each.counts.failed, "scores": total.as_scores()}
            for each, total in zip(ingestions, totals, strict=True)
        ],
        "differences": [row for _, _, row in sorted(most, reverse=True)],
    }


def _difference(sides: list[_Side], edits: int, ingestions: list[Ingestion]) -> dict[str, Any]:
    outcome, column = (
        sides[0].outcome,
        ingestions[0].reference_column or ingestions[1].reference_column,
    )
    return {
        "name": outcome.name,
        "line": outcome.line,
        "differing_words": edits,
        "reference": outcome.metadata.get(column or ""),
        "texts": [side.text for side in sides],
        "wer": [side.outcome.wer for side in sides],
    }


def _print(comparison: dict[str, Any]) -> None:
    def rates(scores: Any) -> list[str]:
        return [f"{scores.wer:.2%}", f"{scores.cer:.2%}"] if scores else ["", ""]

    ingestions = comparison["ingestions"]
    print_table(
        ["", "ID", "MODEL", "STATUS", "FAILED", "WER", "CER"],
        (
            [
                mark,
                each["id"],
                each["model"],
                each["status"],
                each["failed"],
                *rates(each["scores"]),
            ]
            for mark, each in zip("AB", ingestions, strict=True)
        ),
    )
    common = counted(comparison["rows"], "row")
    print(f"\nOf the {common} that succeeded in both, {comparison['differing_rows']:,} differ.")
    for row in comparison["differences"]:
        lines = [f"\n{row['name']}, in {counted(row['differing_words'], 'word')}"]
        texts = {"Reference": row["reference"], "A": row["texts"][0], "B": row["texts"][1]}
        for label, text in texts.items():
            if text is not None:
                lines.append(
                    f"  {label + ':':10} {' '.join(str(text).split())[:_SHOWN_CHARACTERS]}"
                )
        print(without_control_characters("\n".join(lines)))
