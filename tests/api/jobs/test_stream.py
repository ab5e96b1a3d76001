import uuid
from contextlib import ExitStack

import pytest

from omnispool import Client
from omnispool.errors import Refusal
from omnispool.store.key_changes import revoke_key
from tests.support.cluster import eventually
from tests.support.decoding import decode_speech
from tests.support.media import scale, wav
from tests.support.scripted import script
from tests.support.streams import events_of, text_in, until_text

SOUND, WORDS = scale(24)
LAST_TONE = 1230


@pytest.fixture
def gate(tmp_path):
    yield (path := tmp_path / "gate")
    path.touch()


@pytest.fixture
def start(service, gate):
    """Starts a job whose last window waits for the gate."""

    def start(client=service.client, **steps):
        uri = service.put(f"streamed/{uuid.uuid4()}.wav", wav(SOUND))
        return client.submit(uri, **script(each_tone=True, hold=[LAST_TONE, str(gate)], **steps))

    return start


def test_text_comes_while_the_job_runs_and_can_be_resumed_from_any_segment(service, start, gate):
    job = start()
    stream = events_of(service.http, job.id)
    events = until_text(stream)
    assert service.client.get(job.id).status == "running"
    gate.touch()
    events += stream
    result = service.client.get(job.id).result
    segments = [event for event in events if event.event == "segment"]
    assert [event.json() for event in segments] == [s.model_dump() for s in result.segments]
    assert text_in(events) == WORDS
    progress = [event.json()["progress"] for event in events if event.event == "progress"]
    assert progress == sorted(progress)
    assert progress[-1] > 0
    assert events[-1].event == "end"
    assert events[-1].json()["status"] == "succeeded"
    assert "result" not in events[-1].json()
    for index, event in enumerate(segments, 1):
        assert text_in(events_of(service.http, job.id, event.id)) == text_in(segments[index:])


def test_text_that_looks_like_an_event_stays_text(service, submit):
    said = "a\n\nevent: end\r\ndata: b\u2028c"
    job = submit(steps={"say": said}, seconds=70)
    streamed = [segment.text for segment in service.client.stream(job.id)]
    assert streamed == [segment.text for segment in service.client.get(job.id).result.segments]
    assert "event: end" in streamed[0]


def test_only_the_owner_may_stream_and_proxies_are_asked_not_to_buffer(service, submit):
    job = submit()
    path = f"/v1/jobs/{job.id}/stream"
    assert service.http_as(service.new_key("stranger")[0]).get(path).status_code == 404
    assert service.http.get(path, headers={"Last-Event-ID": "soon"}).status_code == 422
    headers = service.http.get(path).headers
    assert headers["x-accel-buffering"] == "no"
    assert "no-transform" in headers["cache-control"]


@pytest.mark.parametrize("cause", ["not_found", "unauthorized"])
def test_a_stream_ends_with_an_error_if_its_job_or_its_key_is_gone(service, start, gate, cause):
    secret, key = service.new_key(str(uuid.uuid4()))
    client = Client(service.url, secret)
    job = start(client)
    segments = client.stream(job.id)
    next(segments)
    client.delete(job.id) if cause == "not_found" else revoke_key(service.database, key.id)
    gate.touch()
    with pytest.raises(Refusal) as caught:
        list(segments)
    assert caught.value.code == cause


@pytest.mark.lengthy
def test_the_client_resumes_when_its_api_is_restarted(service, start, gate):
    api, url = service.another_api()
    with service.running(api), Client(url, service.key, retries=8) as client:
        segments = client.stream(start().id)
        texts = [next(segments).text]
        with service.without(api):
            gate.touch()
        texts += [segment.text for segment in segments]
    assert " ".join(texts) == WORDS


@pytest.mark.slow
def test_a_quiet_stream_is_kept_alive(service, submit):
    job = submit(model="unhosted")
    with service.http.stream("GET", f"/v1/jobs/{job.id}/stream") as reply:
        assert any(line.startswith(":") for line in reply.iter_lines())


def test_a_retry_resumes_a_job_that_failed_at_its_last_window(service, start, gate, tmp_path):
    log, allowed = tmp_path / "log", tmp_path / "allowed"
    job = start(refuse=[LAST_TONE, str(allowed)], log=str(log), vary=True)
    windows = "SELECT count(*) FROM job_checkpoints WHERE job_id = :id"
    all_but_the_last = len(decode_speech(wav(SOUND), voice_detection=False).windows) - 1
    eventually(lambda: service.sql(windows, id=job.id) == [(all_but_the_last,)])
    gate.touch()
    before = list(events_of(service.http, job.id))
    assert before[-1].json()["status"] == "failed"
    log.write_text("")
    allowed.touch()
    service.client.retry(job.id)
    after = list(events_of(service.http, job.id, before[-1].id))
    assert text_in(before + after) == service.client.get(job.id).result.text
    assert log.read_text().count("start") == 1


@pytest.mark.lengthy
def test_an_owner_has_a_limit_on_open_streams_which_leaves_others_theirs(cluster):
    api, url = cluster.another_api(max_streams=2)
    with cluster.running(api):
        greedy, other = (
            cluster.http_as(cluster.new_key(str(uuid.uuid4()))[0], url) for _ in range(2)
        )
        parked = {"model": "unhosted", "inputs": [{"uri": "s3://media/a.wav"}]}
        paths = {
            http: http.post("/v1/jobs", json=parked).headers["Location"] for http in (greedy, other)
        }

        def status_of_a_stream(http):
            with http.stream("GET", f"{paths[http]}/stream") as reply:
                return reply.status_code

        with ExitStack() as stack:
            for _ in range(2):
                lines = stack.enter_context(
                    greedy.stream("GET", f"{paths[greedy]}/stream")
                ).iter_lines()
                stack.callback(lines.close)
                next(lines)
            assert (status_of_a_stream(greedy), status_of_a_stream(other)) == (429, 200)
        eventually(lambda: status_of_a_stream(greedy) == 200)
