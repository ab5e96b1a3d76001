"""Exports and tables that join back to their data sets, with scores."""

import csv
import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.datasets import json_lines, parquet, sound
from tests.support.prefixes import TONES
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy

OWN = {
    "id": pa.array([1, None], pa.int16()),
    "score": pa.array([0.1, float("inf")], pa.float32()),
    "at": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns", "Europe/Oslo")),
    "day": [date(2020, 2, 29), None],
    "hour": [time(1, 2, 3), None],
    "took": [timedelta(seconds=5), None],
    "price": [Decimal("1.10"), None],
    "hash": [b"\0\xff", None],
    "kind": pa.array(["a", "b\0"]).dictionary_encode(),
    "tags": pa.array([[("a", [b"x"])], None], pa.map_(pa.string(), pa.list_(pa.binary()))),
    "who": [{"name": "Åsa", "seen": [datetime(2020, 1, 1, tzinfo=UTC)]}, None],
    "redact": [True, False],
}


def test_a_users_columns_come_back_with_their_types_whatever_became_of_the_row(
    service, data, tmp_path
):
    import datasets
    import duckdb
    import pandas as pd

    own = pa.table(OWN | {"text": ["300 hz!", "b"]})
    content = parquet(
        {"audio": [sound(300), None], **dict(zip(own.schema.names, own, strict=True))}
    )
    ingestion = data.ingest("a.parquet", content, columns={"reference": "text"})
    table = data.table(ingestion)
    assert table.select(range(len(own.schema))).equals(own.rename_columns({"text": "input.text"}))
    assert table.select(["status", "text", "confidence", "wer"]).to_pydict() == {
        "status": ["succeeded", "failed"],
        "text": ["300 Hz", None],
        "confidence": [0.7788, None],
        "wer": [0, None],
    }
    assert table["segments"][0][0]["end"].as_py() == pytest.approx(1, abs=0.05)
    (path := tmp_path / "results.parquet").write_bytes(service.read(*ingestion.files))
    assert path.read_bytes() == data.export(ingestion)
    assert list(pd.read_parquet(path).line) == [1, 2]
    assert duckdb.sql(f"SELECT segments[1].text FROM '{path}'").fetchall() == [("300 Hz",), (None,)]
    path.write_bytes(
        data.export(data.ingest("b.parquet", parquet({"audio": [sound(300)], "n": [1]})))
    )
    assert datasets.Dataset.from_parquet(str(path), cache_dir=tmp_path)[0]["text"] == "300 Hz"


def test_a_manifests_rows_all_come_back_in_order_and_are_all_scored(data):
    data.put({"a.wav": 300, "b.wav": 400})
    rows = [
        "a.wav,,300 Hz",
        "a.wav,,1 2 3 4",
        "gone.wav,,x",
        "a.wav,,300 Hz",
        "b.wav,xx,y",
        "b.wav,,400",
    ]
    content = "\n".join(["uri,language,reference", *rows]).encode()
    for is_reused in (False, True):
        ingestion = data.ingest("list.csv", content, formats=["txt", "parquet"])
        table = data.table(ingestion).to_pydict()
        assert table["reference"] == [row.split(",")[2] for row in rows]
        assert table["wer"] == [0, 1, None, 0, None, 1]
        assert table["repeated"] == [False, False, False, True, False, False]
        assert (table["reused"][0], ingestion.skipped_because["repeated_row"]) == (is_reused, 1)
        assert (ingestion.scores.rows, ingestion.scores.wer) == (4, 5 / 9)
    written = csv.DictReader(io.StringIO(data.export(ingestion, "csv").decode("utf-8-sig")))
    assert [row["reference"] for row in written] == table["reference"]
    assert data.table(ingestion, "segments")["text"].to_pylist() == table["text"]


def test_json_values_get_one_type_and_answers_that_of_their_schema(with_text_model, data):
    data.put({"a.wav": 300})
    rows = [{"n": 1, "mixed": 1, "list": []}, {"n": 1.5, "mixed": "a", "list": [1]}]
    fields = {"urgent": {"type": "boolean"}, "count": {"type": "integer"}}
    question = {"name": "call", "model": "scripted-text"}
    question |= {"prompt": doing(say={"urgent": True, "count": 2})}
    question["json_schema"] = {"type": "object", "properties": fields}
    content = json_lines(*({"audio_filepath": "a.wav"} | row for row in rows))
    table = data.table(data.ingest("a.jsonl", content, job=TONES | {"questions": [question]}))
    assert table.select(["n", "mixed", "list", "call.urgent", "call.count"]).to_pydict() == {
        "n": [1, 1.5],
        "mixed": ["1", "a"],
        "list": [[], [1]],
        "call.urgent": [True, True],
        "call.count": [2, 2],
    }


def test_a_new_question_about_a_member_reuses_its_transcript(with_text_model, data):
    data.ingest("a.parquet", parquet({"audio": [sound(300)]}))
    question = {"name": "why", "model": "scripted-text", "prompt": doing(say="So.")}
    (outcome,) = data.outcomes(data.ingest("a.parquet", job=TONES | {"questions": [question]}))
    result = with_text_model.client.get(outcome.job_id).result
    assert (result.text, result.answers["why"].text) == ("300 Hz", "So.")
    assert result.usage.engine_requests == 0


def test_a_table_replaces_only_its_own_sources_and_never_a_changed_one(service, data):
    first = data.ingest("a.parquet", parquet({"audio": [sound(300)]}))
    assert data.ingest("b.parquet", parquet({"audio": [sound(400)]})).files != first.files
    assert data.ingest("a.parquet").files == first.files
    service.put(first.files[0].removeprefix("s3://media/"), b"Corrected")
    assert data.ingest("a.parquet").error.code == "output_exists"
    assert service.read(*first.files) == b"Corrected"
