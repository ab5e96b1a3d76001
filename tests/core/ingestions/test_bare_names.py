"""Columns and keys that have the name of an option which needs `job.`."""

import csv
import io
import json

import pytest

from omnispool.errors import PermanentFault, Refusal
from omnispool_scheduler.ingestions.context import canonical_fields
from tests.core.ingestions.test_manifests import jobs, read


def as_csv(name, values):
    text = io.StringIO()
    csv.writer(text).writerows([("uri", name), *(("s3://m/a", value) for value in values)])
    return text.getvalue()


def as_json_lines(name, values):
    return "".join(json.dumps({"uri": "s3://m/a", name: value}) + "\n" for value in values)


def as_json_array(name, values):
    return json.dumps([{"uri": "s3://m/a", name: value} for value in values])


def fields(content):
    """Each row's fields, or None for a row that fails."""

    def fields_of(row):
        if isinstance(row, Refusal):
            return None
        del row["uri"]
        try:
            return json.loads(canonical_fields(row) or "{}")
        except Refusal:
            return None

    return [fields_of(row) for _, row in read(content)]


@pytest.mark.parametrize(
    ("heading", "option", "cells"),
    [
        ("redact", "redact", ["name"]),
        ("REDACT", "redact", ["", "Name, number"]),
        ("Redact?", "redact", ["no", "no", "yes"]),
        ("redact", "redact", ["0", "1"]),
        ("redact", "redact", ["PII"]),
        ("redact", "redact", ['["name"']),
        ("redact", "redact", [""] * 5000 + ["name"]),
        ("Redaction", "redact", ["name"]),
        ("redcat", "redact", ["number"]),
        ("Redact audio", "redact_audio", ["n/a", "n/a", "x"]),
        ("start", "start", ["12,5"]),
        ("Start", "start", ["n/a", "n/a", "30"]),
        ("end", "end", ["0", "61.5"]),
        ("words", "words", ["0", "1"]),
        ("speakers", "speakers", ["TRUE", "no", "unsure"]),
        ("maxSpeakers", "max_speakers", ["2"]),
        ("speaker names", "speaker_names", ["Ann"]),
        ("replacements", "replacements", ['{"um": ""}']),
    ],
)
def test_a_column_whose_values_fit_refuses_the_manifest(heading, option, cells):
    with pytest.raises(PermanentFault) as refusal:
        read(as_csv(heading, cells))
    assert refusal.value.code == "invalid_manifest"
    assert f"`job.{option}`" in refusal.value.message
    assert f"`metadata.{heading}`" in refusal.value.message
    assert fields(as_csv(f"metadata.{heading}", cells))[-1] == {"metadata": {heading: cells[-1]}}


def test_one_refusal_names_every_such_column_and_its_line():
    with pytest.raises(PermanentFault, match=r"line 2.*job\.start.*line 3.*job\.end"):
        read("uri,start,end,words\ns3://m/a,1,,7\ns3://m/b,,2,9\n")


@pytest.mark.parametrize("form", [as_csv, as_json_lines, as_json_array])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("words", [120]),
        ("words", [0, 1] * 1500 + [120]),
        ("words", ["go", "no", "left"]),
        ("speakers", [1, 1, 2]),
        ("speakers", ["Ann", "Ann, Bob"]),
        ("start", ["2026-01-05", "05/01/2026 10:00"]),
        ("start", ["09:30"]),
        ("end", [1767225600]),
        ("languages", [2]),
        ("questions", ["Who called?"]),
        ("messages", [14]),
        ("redact", ["no", "none", 0, 3, "2026-01-05"]),
        ("redacted", ["yes"]),
    ],
)
def test_values_that_do_not_fit_are_the_users_own(form, name, values):
    kept = list(map(str, values)) if form is as_csv else values
    assert fields(form(name, values)) == [{"metadata": {name: value}} for value in kept]


def test_a_blank_column_asks_for_nothing():
    assert fields("uri,redact,start,languages\ns3://m/a, ,,\n") == [{}]


@pytest.mark.parametrize("form", [as_json_lines, as_json_array])
@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("redact", [["name"], "number", None], [{"redact": ["name"]}, {"redact": ["number"]}, {}]),
        ("redact", ["yes", ["nmae"], True, "name, number"], [None] * 4),
        ("words", [0, 1], [{"words": False}, {"words": True}]),
        ("words", [True, 120], [{"words": True}, {"metadata": {"words": 120}}]),
        ("start", [1.5, -1, "1:30"], [{"start": 1.5}, None, None]),
        ("questions", [[{"name": "why", "promt": "Why?"}]], [None]),
    ],
)
def test_a_json_key_stays_an_option_and_a_mistake_in_it_fails_the_row(form, name, values, expected):
    assert fields(form(name, values)) == expected


@pytest.mark.parametrize("form", [as_json_lines, as_json_array])
def test_a_json_key_that_is_spelt_otherwise_is_as_a_column(form):
    with pytest.raises(PermanentFault, match=r"job\.redact"):
        read(form("Redact", [None] * 5000 + [["name"]]))
    assert fields(form("Words", [120])) == [{"metadata": {"Words": 120}}]


def test_a_row_does_not_run_without_the_redaction_in_its_job_object():
    assert fields(as_json_lines("job", [{"redact": ["name"]}, "baker"])) == [
        None,
        {"metadata": {"job": "baker"}},
    ]


def test_the_column_that_the_refusal_advises_takes_what_people_write():
    assert jobs('uri,Job.Redact,job.start\ns3://m/a,"Name, number","12,5"\n') == [
        {"uri": "s3://m/a", "redact": ["name", "number"], "start": 12.5}
    ]


def test_joined_files_with_other_columns_are_refused():
    with pytest.raises(PermanentFault, match=r"Line 3 .* second header"):
        read("uri,ticket\ns3://m/a,T-1\nuri,job.redact\ns3://m/b,name\n")
