import csv
import io
from types import SimpleNamespace

from omnispool.formats.exports import as_csv
from omnispool.schemas.ingestions import ObjectOutcome


def test_the_csv_has_the_schemas_fields_and_no_cell_that_a_spreadsheet_would_run():
    schema = {"properties": {"=topic": {}, "status": {}, "score": {}, "tags": {}}}
    answer = {"=topic": " @SUM(A1)", "status": "a;=1+1", "score": -2, "tags": ["é"]}
    outcome = ObjectOutcome(
        uri="s3://m/a", name="a", status="succeeded", text="=cmd()\nx", parsed=answer
    )
    text = "".join(as_csv(SimpleNamespace(source=None, job={"json_schema": schema}), [[outcome]]))
    (row,) = csv.DictReader(io.StringIO(text.removeprefix("\ufeff")))
    assert text.startswith("\ufeffuri,status,text,error,")
    assert (row["text"], row["'=topic"], row["score"], row["tags"]) == (
        "'=cmd()\nx",
        "' @SUM(A1)",
        "-2",
        '["é"]',
    )
    assert (row["status"], row["json.status"], '"a;=1+1"' in text) == ("succeeded", "a;=1+1", True)
