"""`questions` and `job://`, with scripted engines for the speech and for the text."""

import json

import pytest

from omnispool.errors import Refusal
from omnispool.schemas.results import Result
from tests.support.cluster import eventually
from tests.support.media import scale, silence, tone, wav
from tests.support.results import long_result, replace_result
from tests.support.scripted import script
from tests.support.scripted_text import doing
from tests.support.streams import events_of, text_in, until_text
from tests.support.voices import call, saying

pytestmark = pytest.mark.lengthy

MODEL = "scripted-text"
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def question(name, **fields):
    return {"name": name, "model": MODEL} | fields


@pytest.fixture
def client(with_text_model):
    return with_text_model.client


@pytest.fixture
def gate(tmp_path):
    yield (path := tmp_path / "gate")
    path.touch()


def test_the_model_sees_speakers_and_times_and_a_control_token_stays_text(cluster, client):
    # Escaped, or the hint that scripts it would be refused for holding a control token.
    script_of_it = saying("Hi <|end|> there")["hint"].replace("<", "\\u003c")
    fields = {"channels": "split", "speaker_names": ["Ann", "Bo"], "hint": script_of_it}
    asked = [question("echo", prompt="Who?", system="Be brief.")]
    job = client.submit(cluster.put("asked/call.wav", call()), questions=asked, **fields)
    result = client.wait(job.id, 60).result
    first, second = result.segments
    assert result.answers["echo"].text == (
        "Be brief.<|end|>This is the transcript of a recording:\n\n"
        f"[0:0{int(first.start)}] Bo: Hi < |end|> there\n"
        f"[0:0{int(second.start)}] Ann: Hi < |end|> there\n\nWho?<|end|>"
    )
    assert (result.model, result.answers["echo"].model) == ("scripted", MODEL)


def test_a_question_that_fails_leaves_the_transcript_and_the_other_answers(
    cluster, client, submit, gate
):
    asked = [
        question("misfit", prompt=doing(say={"n": "one"}), json_schema=SCHEMA),
        question("fit", prompt=doing(say={"n": 1}), json_schema=SCHEMA),
        question("unlucky", prompt=doing(fail_until=str(gate))),
    ]
    job = client.wait(submit(questions=asked).id, 60)
    answers = job.result.answers
    assert (job.status, job.result.text, answers["fit"].parsed) == ("succeeded", "440 Hz", {"n": 1})
    assert {name: answer.error and answer.error.code for name, answer in answers.items()} == {
        "misfit": "invalid_output",
        "fit": None,
        "unlucky": "engine_error",
    }
    assert [warning.code for warning in job.result.warnings] == ["question_failed"] * 2
    assert Result.model_validate_json(cluster.read(job.result.artifacts["json"])) == job.result
    assert cluster.sql("SELECT FROM steps WHERE job_id = :id", id=job.id) == []


def test_the_text_streams_before_the_answers_and_a_retry_does_not_transcribe_again(
    cluster, client, submit, gate, tmp_path
):
    asked = [question("slow", prompt=doing(say="Yes.", wait_for=str(gate)))]
    job = submit(steps={"log": str(log := tmp_path / "log")}, questions=asked)
    assert text_in(until_text(events_of(cluster.http, job.id))) == "440 Hz"
    eventually(lambda: "step_started" in [event.type for event in client.events(job.id)])
    assert client.get(job.id).status == "running"
    client.cancel(job.id)
    gate.touch()
    client.retry(job.id)
    assert [segment.text for segment in client.stream(job.id)] == ["440 Hz"]
    assert client.get(job.id).result.answers["slow"].text == "Yes."
    assert log.read_text().count("start") == 1


def test_a_retry_during_the_questions_reads_an_object_that_was_overwritten(cluster, client, gate):
    uri = cluster.put("asked/overwritten.wav", wav(tone(1, 500)))
    asked = [question("slow", prompt=doing(wait_for=str(gate)))]
    job = client.submit(uri, questions=asked, **script())
    eventually(lambda: "transcribed" in [event.type for event in client.events(job.id)])
    client.cancel(job.id)
    cluster.put("asked/overwritten.wav", wav(tone(1, 800)))
    gate.touch()
    client.retry(job.id)
    result = client.wait(job.id, 60).result
    assert (result.text, "800 Hz" in result.answers["slow"].text) == ("800 Hz", True)


def test_a_questions_wait_for_its_worker_is_no_part_of_the_timeout(cluster, client, submit):
    with cluster.frozen(cluster.text_worker):
        job = submit(questions=[question("late", prompt=doing(say="Yes."))], timeout=600)
        steps = "UPDATE steps SET created_at = now() - interval '1 hour' WHERE job_id = :id"
        eventually(lambda: cluster.sql(f"{steps} RETURNING id", id=job.id))
    assert client.wait(job.id, 60).result.answers["late"].text == "Yes."


def test_a_recording_without_words_is_not_asked_about(cluster, client):
    uri = cluster.put("asked/silence.wav", wav(silence(2)))
    job = client.submit(uri, questions=[question("summary", preset="summary")])
    assert client.wait(job.id, 60).result.answers["summary"].error.code == "empty_transcript"


def test_chapters_begin_where_segments_do_in_every_piece(cluster, client):
    uri = cluster.put("asked/chapters.wav", wav(scale(24)[0]))
    asked = [question("parts", preset="chapters")]
    job = client.submit(uri, questions=asked, **script(say="word " * 250))
    result = client.wait(job.id, 60).result
    answer, starts = result.answers["parts"], [segment.start for segment in result.segments]
    chapters = answer.parsed["chapters"]
    assert [warning.code for warning in answer.warnings] == ["asked_in_windows"]
    assert len(chapters) > 1
    assert {chapter["start"] for chapter in chapters} <= set(starts)
    assert [c["start"] for c in chapters] == [starts[0], *(c["end"] for c in chapters[:-1])]
    assert chapters[-1]["end"] == result.segments[-1].end


def test_a_long_stored_transcript_is_read_whole_in_pieces(cluster, client, submit, tmp_path):
    earlier = client.wait(submit().id, 60)
    replace_result(cluster, earlier.id, transcript := long_result(0.25))
    prompt = doing(say={"n": 2}, log=str(log := tmp_path / "log"))
    job = client.submit(f"job://{earlier.id}", model=MODEL, prompt=prompt, json_schema=SCHEMA)
    result = client.wait(job.id, 60).result
    prompts = list(map(json.loads, log.read_text().splitlines()))
    assert result.parsed == {"n": 2}
    assert [warning.code for warning in result.warnings] == ["asked_in_windows"]
    assert len(prompts) == len(result.segments) + 1 == result.usage.engine_requests
    assert {"".join(prompts).count(segment.text) for segment in transcript.segments} == {1}

    job = client.submit(f"job://{earlier.id}", model=MODEL, prompt="What?", start=60, end=70)
    assert client.wait(job.id, 60).result.text.count("\n[") == 2


def test_only_its_owner_may_ask_about_a_transcript(cluster, client, submit):
    own, fields = client.wait(submit().id, 60), {"model": MODEL, "prompt": "What?"}
    stranger = cluster.client_of("stranger")
    with pytest.raises(Refusal, match="has no job"):
        stranger.submit(f"job://{own.id}", **fields)
    manifest = cluster.put("asked/jobs.csv", f"uri\njob://{own.id}\n".encode())
    outcomes = {}
    for each in (client, stranger):
        ingestion = each.ingest(manifest=manifest, job=fields)
        each.wait_for_ingestion(ingestion.id, 60)
        (outcomes[each],) = each.outcomes(ingestion.id)
    assert "440 Hz" in outcomes[client].text
    assert (outcomes[stranger].text, outcomes[stranger].error.code) == (None, "not_found")
