"""An ingestion says which of its successes are in doubt."""

import json

import pytest

from tests.cli.test_commands import omnispool
from tests.support.media import tone, wav
from tests.support.prefixes import Prefix
from tests.support.scripted import script

pytestmark = pytest.mark.lengthy

CUT_SHORT = wav(tone(4, 300))[:40_000]


def test_warnings_are_counted_in_the_summary_and_leave_the_counts_alone(service):
    prefix = Prefix(service)
    prefix.put({"a.wav": CUT_SHORT, "b.wav": 400, "c.wav": CUT_SHORT, "d.wav": CUT_SHORT})
    prefix.put({"out/d.wav.txt": b"A file of the user's own, so d.wav fails after its job."})
    ingestion = prefix.run(formats=["txt"])
    summary = json.loads(prefix.written("_summary.json"))
    assert ingestion.warnings == summary["warnings"] == {"truncated_media": 2}
    assert (ingestion.counts.succeeded, ingestion.counts.failed) == (3, 1)
    assert ingestion.chosen.objects == 4
    clean = prefix.run(include=["b.wav"], output=None)
    assert "warnings" not in service.http.get(f"/v1/ingestions/{clean.id}").json()


def test_an_object_counts_once_for_each_code_of_its_result_and_its_answers(service):
    prefix = Prefix(service)
    prefix.put({"a.wav": 300})
    job = script() | {"metadata": {"test": prefix.key}}
    (outcome,) = service.client.outcomes(prefix.run(job=job, output=None).id)
    looped, cut = ({"code": code, "message": ""} for code in ("output_looped", "output_cut_off"))
    result = service.http.get(f"/v1/jobs/{outcome.job_id}/result").json() | {
        "warnings": [looped, looped],
        "answers": {"why": {"text": "", "model": "m", "warnings": [looped, cut]}},
        "json": {"warnings": [{"code": "the_users_own"}]},
    }
    statement = "UPDATE jobs SET result = CAST(:result AS json) WHERE id = :id RETURNING id"
    service.sql(statement, result=json.dumps(result), id=outcome.job_id)
    # Only its outputs are left to write, so the stored result is the one that is taken in.
    assert prefix.run(job=job).warnings == {"output_cut_off": 1, "output_looped": 1}


def test_the_command_names_the_files_with_warnings_also_when_run_again(service, tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "whole.wav").write_bytes(wav(tone(1, 300)))
    (folder / "cut.wav").write_bytes(CUT_SHORT)
    command = ["ingest", folder, "--no-voice-detection", "--format", "txt", "--output"]
    first, again = (omnispool(*command, tmp_path / name).stderr for name in ("first", "again"))
    assert "1 file with the warning truncated_media" in first
    for notes in (first, again):
        (named,) = (line for line in notes.splitlines() if line.startswith("Warning"))
        assert named.startswith("Warning for cut.wav: ")
        assert named.endswith("(truncated_media)")
