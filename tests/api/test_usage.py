"""Usage for billing, and the duration that lists and webhooks carry."""

import json
import uuid
from datetime import UTC, date, datetime, timedelta

import pytest

from omnispool.store.usage import read_usage, sum_usage
from tests.support.cluster import eventually
from tests.support.databases import insert_jobs, sql
from tests.support.media import scale, tone, wav
from tests.support.prefixes import TONES, Prefix
from tests.support.scripted import script
from tests.support.scripted_text import doing
from tests.support.web import web_server

EVER = (date.min, date.max)


@pytest.mark.lengthy
def test_a_retried_job_counts_once_a_failed_one_never_and_erasing_changes_nothing(
    service, tmp_path
):
    client, gate = service.client_of(owner := str(uuid.uuid4())), tmp_path / "mended"
    with web_server() as receiver:
        fields = script(fail_until=str(gate)) | {"webhook_url": receiver.url}
        job = client.submit(wav(tone(2.5)), **fields)
        eventually(lambda: "requeued" in [event.type for event in client.events(job.id)])
        gate.touch()
        assert client.wait(job.id, 60).attempts > 1
        assert json.loads(eventually(lambda: receiver.received)[0].body)["data"]["duration"] == 2.5
    assert client.wait(client.submit(b"not media").id, 60).status == "failed"
    assert [listed.duration for listed in client.jobs()] == [None, 2.5]
    client.delete(job.id)
    (row,) = client.usage()
    assert (row.owner, row.model, row.day) == (owner, "scripted", job.created_at.date())
    assert (row.jobs, row.media_seconds) == (1, 2.5)
    assert (row.prompt_tokens, row.completion_tokens) == (1, 1)
    assert service.client.usage(owner=owner) == [row]
    assert client.usage(last=row.day - timedelta(days=1)) == []


@pytest.mark.lengthy
def test_questions_add_tokens_under_their_own_model_and_no_job(with_text_model):
    client = with_text_model.client_of(str(uuid.uuid4()))
    questions = [
        {"name": name, "prompt": doing(say="Yes"), "model": "scripted-text"} for name in "ab"
    ]
    job = client.wait(client.submit(wav(tone(1)), questions=questions, **script()).id, 60)
    speech, text = client.usage()
    assert (speech.model, speech.jobs, speech.media_seconds) == ("scripted", 1, 1)
    assert (text.model, text.jobs, text.media_seconds) == ("scripted-text", 0, 0)
    assert text.prompt_tokens == sum(a.usage.prompt_tokens for a in job.result.answers.values())
    assert text.completion_tokens == 6


def seconds_and_jobs(client):
    rows = [row for row in client.usage() if row.model == "scripted"]
    return sum(row.media_seconds for row in rows), sum(row.jobs for row in rows)


@pytest.mark.lengthy
def test_a_transcript_counts_once_though_its_question_has_no_worker_yet(with_text_model):
    cluster = with_text_model
    client, question = (
        cluster.client_of(str(uuid.uuid4())),
        {"name": "q", "prompt": doing(say="Yes")},
    )
    with cluster.without(cluster.text_worker):
        questions = [question | {"model": "scripted-text"}]
        job = client.submit(wav(tone(2.5)), questions=questions, **script())
        assert next(client.stream(job.id)).text == "440 Hz"
        eventually(lambda: seconds_and_jobs(client) == (2.5, 1))
        client.retry(client.cancel(job.id).id)
    assert client.wait(job.id, 60).result.answers["q"].text == "Yes"
    speech, text = client.usage()
    assert (speech.media_seconds, speech.jobs, speech.completion_tokens) == (2.5, 1, 1)
    assert text.completion_tokens == 3


@pytest.mark.lengthy
def test_streamed_speech_counts_though_its_job_is_cancelled_and_not_again_after_a_retry(
    service, tmp_path
):
    client, gate = service.client_of(str(uuid.uuid4())), tmp_path / "gate"
    sound = wav(scale(20, first=5010)[0])
    job = client.submit(sound, **script(each_tone=True, hold=[5200, str(gate)]))
    eventually(lambda: client.get(job.id).progress > 0.3)
    assert client.usage() == []
    first = next(client.stream(job.id))
    client.cancel(job.id)
    seconds, jobs = seconds_and_jobs(client)
    assert (seconds >= first.end - 0.001, jobs) == (True, 0)
    gate.touch()
    duration = client.wait(client.retry(job.id).id, 60).duration
    assert seconds < duration
    assert seconds_and_jobs(client) == (duration, 1)


@pytest.mark.lengthy
def test_a_reused_transcript_does_not_count_its_seconds_again(service):
    client, prefix = service.client_of(str(uuid.uuid4())), Prefix(service)
    prefix.put({"a.wav": 440})
    for run in (1, 2):
        ingestion = prefix.start(client, job=TONES | {"metadata": {"run": run}})
        assert client.wait_for_ingestion(ingestion.id, 60).counts.succeeded == 1
        assert seconds_and_jobs(client) == (1, run)


def test_summing_entries_into_days_changes_no_answer(empty):
    result = """'{"usage": {"prompt_tokens": 3, "completion_tokens": 4}}'"""
    insert_jobs(empty, 30, owner="'owner ' || n % 2")
    succeed = f"""
        UPDATE jobs SET status = 'succeeded', result = {result}, media_seconds = 0.1,
            finished_at = '2026-03-01T23:30-02:00'
        WHERE id IN (SELECT id FROM jobs WHERE status = 'queued' ORDER BY id LIMIT 15)
    """
    for _ in range(2):
        sql(empty, succeed)
        before = read_usage(empty, None, *EVER)
        sum_usage(empty)
        assert read_usage(empty, None, *EVER) == before
    assert sql(empty, "SELECT count(*) FROM usage_entries") == [(0,)]
    (row,) = read_usage(empty, "owner 1", *EVER)
    assert (row.day, row.jobs, row.media_seconds) == (date(2026, 3, 2), 15, 1.5)
    assert (row.prompt_tokens, row.completion_tokens) == (45, 60)


@pytest.mark.parametrize("path", ["/v1/usage", "/v1/jobs"])
def test_only_an_admin_names_another_owner(cluster, path):
    reply = cluster.http_as(cluster.new_key("nosy")[0]).get(path, params={"owner": "local"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (403, "admin_only")


@pytest.mark.parametrize("query", ["from=2026-02-02&to=2026-02-01", "from=soon", "form=2026-02-02"])
def test_a_bad_period_is_refused(cluster, query):
    assert cluster.http.get(f"/v1/usage?{query}").status_code == 422


def test_jobs_are_listed_by_owner_and_by_when_they_were_made(cluster):
    client = cluster.client_of(owner := str(uuid.uuid4()))
    early, late = (client.submit("s3://media/a.wav", model="unhosted") for _ in range(2))

    def found(**filters):
        return [job.id for job in cluster.client.jobs(owner=owner, **filters)]

    assert found() == [late.id, early.id]
    assert found(created_after=early.created_at) == [late.id]
    assert found(created_before=late.created_at) == [early.id]
    in_an_hour = datetime.now(UTC) + timedelta(hours=1)
    assert found(created_before=f"{in_an_hour:%Y-%m-%dT%H:%M}+23:00") == []
