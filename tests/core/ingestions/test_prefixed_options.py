"""Columns and keys that say `job.`, and ranges that are written as clock times."""

import json

import pytest

from omnispool.errors import PermanentFault
from omnispool.ingestions.manifest_rows import field_of_name
from omnispool.jobs.options import JOB_OPTIONS
from tests.core.ingestions.test_bare_names import fields
from tests.core.ingestions.test_manifests import read


def as_csv(names, *rows):
    lines = [["uri", *names], *(["s3://m/a", *row] for row in rows)]
    return "".join(";".join("" if v is None else str(v) for v in line) + "\n" for line in lines)


def as_json(names, *rows):
    objects = ({"uri": "s3://m/a"} | dict(zip(names, row, strict=True)) for row in rows)
    return "\n".join(map(json.dumps, objects))


in_each_form = pytest.mark.parametrize("form", [as_csv, as_json])


def test_every_option_may_have_the_prefix():
    assert [field_of_name(f"job.{name}") for name in JOB_OPTIONS] == list(JOB_OPTIONS)


@in_each_form
def test_an_option_that_needs_no_prefix_is_set_with_it(form):
    assert fields(form(["job.language", "Job.Priority", "job.title"], ["de", "high", "cook"])) == [
        {"language": "de", "priority": "high", "metadata": {"job.title": "cook"}}
    ]


@in_each_form
@pytest.mark.parametrize("names", [("language", "job.language"), ("job.language", "language")])
def test_a_row_fails_if_both_forms_disagree(form, names):
    content = form(names, ["de", "de"], ["de", None], [None, "de"], ["de", "fr"])
    assert fields(content) == [{"language": "de"}] * 3 + [None]
    assert "two values for 'language'" in read(content)[-1][1].message


def test_a_bare_json_key_may_not_disagree_with_its_prefixed_form():
    content = as_json(["job.start", "start"], [5, 5], [5, None], [5, 6])
    assert fields(content) == [{"start": 5}, {"start": 5}, None]
    assert fields(as_json(["job.start", "start"], [5, "2026-01-05"])) == [
        {"start": 5, "metadata": {"start": "2026-01-05"}}
    ]


def test_options_inside_a_job_object_are_not_taken_for_notes():
    own = {"title": "cook", "start": "2026-01-05", "language": ""}
    assert fields(as_json(["job"], [{"language": "de"}], [own])) == [
        None,
        {"metadata": {"job": own}},
    ]


@in_each_form
@pytest.mark.parametrize(
    ("text", "seconds"),
    [("00:01:30", 90), ("1:30.5", 90.5), ("1:02:03", 3723), ("90:00", 5400), ("0:00:01,25", 1.25)],
)
def test_a_range_may_be_written_as_clock_times(form, text, seconds):
    assert fields(form(["job.start", "job.end"], ["0:00", text])) == [{"start": 0, "end": seconds}]


@in_each_form
@pytest.mark.parametrize("text", ["1:75", "1:75:00", "00:01:30:12", "2:05 PM"])
def test_another_clock_time_fails_its_row_with_advice(form, text):
    ((_, refusal),) = read(form(["job.start"], [text]))
    assert "'start'" in refusal.message
    assert "0:01:30" in refusal.message


@in_each_form
@pytest.mark.parametrize(
    "rows",
    [
        [("00:01:30", "00:02:00")],
        [("1:30.5", "2:00")],
        [("00:59:00", "01:02:00"), ("01:02:00", "02:10:00"), ("02:10:00", "03:00:00")],
        [("1:30", None), (None, "2:00")],
        [(0, "1:30")],
    ],
)
def test_a_bare_range_of_clock_times_refuses_the_manifest(form, rows):
    with pytest.raises(PermanentFault, match=r"`job\.end`.*`metadata\.end`"):
        read(form(["start", "end"], *rows))


@in_each_form
@pytest.mark.parametrize(
    "rows",
    [
        [("14:05:00", "14:09:30")],
        [("23:58:00", "00:03:00")],
        [("00:01:30", "00:04:00"), ("09:00:00", "09:10:00"), ("14:05:00", "14:09:30")],
        [("2026-01-05 00:01:30", "2026-01-05 00:02:00")],
        [("9:30 AM", "9:45 AM")],
    ],
)
def test_times_of_day_and_dates_stay_the_users_own(form, rows):
    assert fields(form(["start", "end"], *rows)) == [
        {"metadata": {"start": start, "end": end}} for start, end in rows
    ]
