"""An ingestion that is run again starts from the transcripts that are stored."""

import csv
import json

import pytest

from tests.support.prefixes import Prefix
from tests.support.scripted import script
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy

SCHEMA = {"type": "object", "properties": {"caller": {}, "reason": {}}}


@pytest.fixture
def calls(with_text_model, tmp_path):
    """A prefix whose `run` takes questions, and gives the requests made of each engine."""
    prefix, logs = Prefix(with_text_model), [tmp_path / "speech", tmp_path / "text"]

    def question(name, say, **steps):
        prompt = doing(say=say, log=str(logs[1]), **steps)
        schema = SCHEMA if isinstance(say, dict) else None
        return {"name": name, "prompt": prompt, "json_schema": schema, "model": "scripted-text"}

    def requests_for(*questions, job=None, **fields):
        for log in logs:
            log.write_text("")
        job = script(log=str(logs[0])) | {"questions": list(questions) or None} | (job or {})
        prefix.last = prefix.run(job=job, **fields)
        assert (prefix.last.status, prefix.last.counts.failed) == ("completed", 0)
        return logs[0].read_text().count("start"), len(logs[1].read_text().splitlines())

    prefix.question, prefix.requests_for = question, requests_for
    return prefix


def table_of(calls):
    return list(csv.DictReader(calls.written("_answers.csv").removeprefix("\ufeff").splitlines()))


@pytest.mark.slow
def test_a_second_question_over_100_transcripts_makes_no_request_for_speech(calls):
    calls.put({f"{number:03}.wav": 400 + 2 * number for number in range(100)})
    first = calls.question("text", "=1+1")
    second = calls.question("call", {"caller": "Zoë", "reason": "card"})
    assert calls.requests_for(first) == (100, 100)
    assert calls.requests_for(first, second) == (0, 100)
    rows = table_of(calls)
    assert [row["text"] for row in rows] == [f"{400 + 2 * number} Hz" for number in range(100)]
    assert {(row["answers.text"], row["call.caller"], row["call.reason"]) for row in rows} == {
        ("'=1+1", "Zoë", "card")
    }
    assert calls.last.answers == f"{calls.output}_answers.csv"


def test_a_new_format_needs_no_engine_and_json_says_where_it_came_from(calls):
    calls.put({"a.wav": 500})
    labelled = {"metadata": {"team": 7}}
    assert calls.requests_for(job=labelled, formats=["txt"]) == (1, 0)
    assert calls.requests_for(job=labelled, formats=["txt", "srt", "json"]) == (0, 0)
    (outcome,) = calls.cluster.client.outcomes(calls.last.id)
    written = json.loads(calls.written("a.wav.json"))
    assert (written["source"], written["job"]) == (f"{calls.source}a.wav", outcome.job_id)
    assert (written["metadata"], written["text"]) == ({"team": 7}, "500 Hz")
    assert "500 Hz" in calls.written("a.wav.srt")
    (hit,) = calls.cluster.client.search("500", ingestion=calls.last.id)
    assert hit.job == outcome.job_id


def test_what_would_give_another_transcript_is_transcribed_again(calls):
    calls.put({"a.wav": 5000, "b.wav": 600})
    asked = calls.question("a", "Yes.")
    assert calls.requests_for() == (2, 0)
    calls.put({"b.wav": 700})
    assert calls.requests_for(asked) == (1, 2)
    assert calls.requests_for(asked, job={"redact": ["number"], "language": "en"}) == (2, 2)
    assert [row["text"] for row in table_of(calls)] == ["[NUMBER] Hz", "700 Hz"]
    stranger = calls.cluster.client_of("stranger")
    assert calls.requests_for(client=stranger, output=None) == (2, 0)


def test_running_again_asks_only_the_question_that_failed(calls, tmp_path):
    calls.put({"a.wav": 500})
    gate = tmp_path / "gate"
    asked = calls.question("a", "Yes."), calls.question("b", "No.", fail_until=str(gate))
    calls.requests_for(*asked)
    (row,) = table_of(calls)
    assert (row["a"], row["b"], "question_failed" in row["warnings"]) == ("Yes.", "", True)
    gate.touch()
    assert calls.requests_for(*asked) == (0, 1)
    (row,) = table_of(calls)
    assert (row["a"], row["b"], row["warnings"]) == ("Yes.", "No.", "")
    assert calls.requests_for(*asked) == (0, 0)


def test_a_cancelled_ingestion_names_no_table_of_answers(cluster):
    prefix = Prefix(cluster)
    prefix.put({"a.wav": 440})
    question = {"name": "q", "prompt": "Why?", "model": "scripted-text"}
    ingestion = prefix.start(job={"model": "unhosted", "questions": [question]})
    assert ingestion.answers == f"{prefix.output}_answers.csv"
    assert cluster.client.cancel_ingestion(ingestion.id).answers is None
