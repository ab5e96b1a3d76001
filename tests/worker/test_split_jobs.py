"""Long recordings as steps, on two workers with scripted engines."""

import uuid

import numpy as np
import pytest

from omnispool.errors import JobDidNotSucceed
from omnispool.store import statistics
from omnispool.store.workers import known_workers
from tests.support.cluster import eventually
from tests.support.media import film, scale, tone, wav
from tests.support.scripted import script
from tests.support.streams import events_of, text_in, until_text
from tests.support.voices import ONE, OTHER, TEXT, saying
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy

SOUND, WORDS = scale(40)
LAST_TONE = 1390
SPLITTING = {"split": "always", "stretch_seconds": 20}


@pytest.fixture(scope="module")
def workers(cluster):
    pair = [cluster.worker("splitting", **SPLITTING) for _ in range(2)]
    with cluster.running(*pair):
        yield pair


@pytest.fixture
def start(cluster, workers):
    def start(uri=None, steps=None, **fields):
        uri = uri or cluster.put(f"long/{uuid.uuid4()}.wav", wav(SOUND))
        fields = script(each_tone=True, **steps or {}) | fields
        return cluster.client.submit(uri, model="splitting", **fields)

    return start


@pytest.fixture
def gate(tmp_path):
    yield (path := tmp_path / "gate")
    path.touch()


def steps_of(cluster, job):
    query = "SELECT status FROM steps WHERE job_id = :id AND number > 0"
    return cluster.sql(query, id=job.id)


def until_one_step_is_left(cluster, job):
    query = "SELECT kind FROM steps WHERE job_id = :id AND status <> 'succeeded'"
    eventually(lambda: cluster.sql(query, id=job.id) == [("stretch",)])


def slots_held(cluster):
    ours = [worker for worker in known_workers(cluster.database) if worker.model == "splitting"]
    return sum(worker.details.jobs for worker in ours if worker.is_alive)


def left_behind(cluster, job):
    return cluster.sql(
        "SELECT 'step' FROM steps WHERE job_id = :id "
        "UNION SELECT 'checkpoint' FROM job_checkpoints WHERE job_id = :id "
        "UNION SELECT 'segments' FROM job_segments WHERE job_id = :id",
        id=job.id,
    )


def test_both_workers_share_a_job_that_ends_once_with_each_word_once(cluster, start):
    with web_server() as receiver:
        job = start(steps={"sleep": 0.4}, webhook_url=receiver.url)
        streamed = list(cluster.client.stream(job.id))
        eventually(lambda: receiver.received)
    job, events = cluster.client.get(job.id), cluster.client.events(job.id)
    assert job.result.text == WORDS
    assert streamed == job.result.segments
    assert job.result.duration == 200
    assert job.result.usage.engine_requests == len(streamed)
    assert job.attempts == len(receiver.received) == 1
    own = [event.type for event in events if event.step is None]
    assert own[:5] == ["queued", "started", "split", "joining", "succeeded"]
    ended = [event for event in events if event.type == "step_succeeded"]
    assert sorted(event.step for event in ended) == list(range(1, len(ended) + 1))
    assert len({event.worker for event in ended}) == 2
    assert left_behind(cluster, job) == []


def test_a_waiting_job_is_one_running_job_and_holds_no_slot(cluster, start, gate):
    job = start(steps={"hold": [LAST_TONE, str(gate)]})
    until_one_step_is_left(cluster, job)
    now = cluster.client.get(job.id)
    assert now.status == "running"
    assert 0.75 < now.progress < 1
    assert [listed.id for listed in cluster.client.jobs(model="splitting", status="running")] == [
        job.id
    ]
    assert statistics.backlogs(cluster.database)["splitting"].running == 1
    eventually(lambda: slots_held(cluster) == 1, what="only the last step to be held")
    gate.touch()
    assert cluster.client.wait(job.id, 60).result.text == WORDS


@pytest.mark.parametrize("model", ["splitting", "scripted"])
@pytest.mark.slow
def test_a_running_job_tells_how_long_it_is(service, workers, gate, model):
    uri = service.put(f"long/{uuid.uuid4()}.wav", wav(SOUND))
    job = service.client.submit(
        uri, model=model, **script(each_tone=True, hold=[LAST_TONE, str(gate)])
    )
    query = "SELECT expected_seconds FROM jobs WHERE id = :id AND progress > 0.5"
    ((seconds,),) = eventually(lambda: service.sql(query, id=job.id))
    gate.touch()
    assert seconds == pytest.approx(service.client.wait(job.id, 60).duration, rel=0.1)


def test_a_retry_redoes_only_the_step_that_failed(cluster, start, gate, tmp_path):
    log, allowed = tmp_path / "log", tmp_path / "allowed"
    steps = {"hold": [LAST_TONE, str(gate)], "refuse": [LAST_TONE, str(allowed)], "log": str(log)}
    until_one_step_is_left(cluster, job := start(steps=steps))
    gate.touch()
    with pytest.raises(JobDidNotSucceed, match="As scripted"):
        list(cluster.client.stream(job.id))
    log.write_text("")
    allowed.touch()
    cluster.client.retry(job.id)
    assert cluster.client.wait(job.id, 60).result.text == WORDS
    assert log.read_text().count("start") == 1


def test_cancelling_stops_every_step_and_deleting_removes_them(cluster, start, tmp_path):
    log = tmp_path / "log"
    job = start(steps={"sleep": 300, "log": str(log)})
    eventually(lambda: log.exists() and len(steps_of(cluster, job)) > 3)
    cluster.client.cancel(job.id)
    assert {step.status for step in steps_of(cluster, job)} == {"cancelled"}
    eventually(lambda: (text := log.read_text()).count("abort") == text.count("start"))
    cluster.client.delete(job.id)
    assert left_behind(cluster, job) == []


def test_a_timeout_is_for_all_steps_together(cluster, start):
    uri = cluster.put("long/many.wav", wav(np.tile(SOUND, 8)))
    job = cluster.client.wait(start(uri, {"sleep": 1.5}, timeout=3).id, 60)
    assert job.error.code == "timeout"


def test_a_url_is_downloaded_once_and_its_copy_is_removed(cluster, start):
    with web_server(lambda request: (200, {}, wav(SOUND))) as server:
        job = cluster.client.wait(start(f"{server.url}/talk.wav").id, 60)
    assert job.result.text == WORDS
    assert "split" in [event.type for event in cluster.client.events(job.id)]
    assert len(server.received) == 1
    eventually(lambda: cluster.own_keys(f"uploads/{job.id}/") == [])


def test_an_object_that_changes_fails_the_job_and_a_retry_begins_again(cluster, start, gate):
    job = start(cluster.put("long/changing.wav", wav(SOUND)), {"hold": [LAST_TONE, str(gate)]})
    until_one_step_is_left(cluster, job)
    other_sound, other_words = scale(30, first=2000)
    cluster.put("long/changing.wav", wav(other_sound))
    gate.touch()
    *_, last_segment, end = [e for e in events_of(cluster.http, job.id) if e.event != "progress"]
    assert end.json()["error"]["code"] == "input_changed"
    assert "s3://media/long/changing.wav" in end.json()["error"]["message"]
    cluster.client.retry(job.id)
    resumed = list(events_of(cluster.http, job.id, last_segment.id))
    assert [event.event for event in resumed].count("reset") == 1
    assert text_in(resumed) == other_words == cluster.client.get(job.id).result.text


def test_a_range_is_split_too_and_keeps_the_times_of_the_file(cluster, start):
    result = cluster.client.wait(start(start=49.5, end=149.5).id, 60).result
    assert result.text == scale(20, first=1100)[1]
    assert result.segments[0].start == pytest.approx(50, abs=0.5)
    assert result.duration == 100


@pytest.mark.slow
def test_speakers_are_settled_over_all_stretches_without_changing_words(cluster, start):
    turns = [np.pad(voice, (0, 40 * 16_000 - len(voice))) for voice in (ONE, OTHER, ONE)]
    uri = cluster.put("long/dialogue.wav", wav(np.concatenate(turns)))
    job = start(uri, speakers=True, voice_detection=True, **saying(TEXT))
    streamed = " ".join(segment.text for segment in cluster.client.stream(job.id))
    segments = cluster.client.get(job.id).result.segments
    assert " ".join(segment.text for segment in segments) == streamed
    assert {(s.start // 40, s.speaker) for s in segments} == {(0, "A"), (1, "B"), (2, "A")}


def test_a_stream_outlives_its_workers_and_matches_the_result(cluster, workers, start, gate):
    job = start(steps={"hold": [1150, str(gate)], "vary": True})
    events = events_of(cluster.http, job.id)
    seen = until_text(events)
    until_one_step_is_left(cluster, job)
    for worker in workers:
        worker.kill()
    gate.touch()
    cluster.start(*workers)
    seen += events
    assert text_in(seen) == cluster.client.get(job.id).result.text
    assert "reset" not in [event.event for event in seen]
    assert "step_requeued" in [event.type for event in cluster.client.events(job.id)]


def test_a_long_video_question_is_split_and_its_answers_are_combined(cluster):
    uri = cluster.put("long/film.mp4", film(150, tone(150)))
    worker = cluster.worker("scripted-chat", "tests.support.scripted_chat", **SPLITTING)
    with cluster.running(worker):
        job = cluster.client.submit(uri, model="scripted-chat", prompt="What?", start=10)
        streamed = list(cluster.client.stream(job.id))
        too_late = cluster.client.submit(uri, model="scripted-chat", prompt="What?", start=151)
        assert "is 150.00 s long" in cluster.client.wait(too_late.id, 60).error.message
    result = cluster.client.get(job.id).result
    assert "step_succeeded" in [event.type for event in cluster.client.events(job.id)]
    assert streamed == result.segments
    assert [segment.start for segment in streamed] == [10, *(s.end for s in streamed[:-1])]
    assert streamed[-1].end == 150
    assert result.usage.engine_requests == len(streamed) + 1
    assert [warning.code for warning in result.warnings] == ["picture_not_seen", "asked_in_windows"]
