"""The client while the API is away, or behind a proxy that gives up. Its clock is the test's."""

from types import SimpleNamespace

import httpx
import pytest

from omnispool import Client
from omnispool.errors import Outage, Refusal


@pytest.fixture
def client_of(monkeypatch):
    """Makes a client whose API is a function of the request and the seconds that have passed."""
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    for module in ("transport", "calls"):
        monkeypatch.setattr(f"omnispool.client.{module}.time", clock)

    def client_of(api, **options):
        client = Client("http://api", "key", **options)
        client._http._http._transport = httpx.MockTransport(lambda request: api(request, clock.now))
        client._http._http._mounts = {}
        return client, clock

    return client_of


@pytest.fixture(scope="module")
def job(cluster):
    return cluster.client.cancel(cluster.client.submit("s3://media/a.wav", model="unhosted").id)


def away_for(seconds, reply, status=None):
    def api(request, now):
        if now >= seconds:
            return reply
        if status is None:
            raise httpx.ConnectError("refused", request=request)
        return httpx.Response(status)

    return api


@pytest.mark.parametrize("status", [None, 502, 503])
def test_a_wait_and_a_stream_outlast_a_minute_with_no_api(client_of, job, status):
    client, _ = client_of(away_for(70, httpx.Response(200, text=job.model_dump_json()), status))
    assert client.wait(job.id) == job
    end = (
        f"event: end\ndata: {job.model_copy(update={'status': 'succeeded'}).model_dump_json()}\n\n"
    )
    stream = httpx.Response(200, text=end, headers={"Content-Type": "text/event-stream"})
    client, _ = client_of(away_for(140, stream, status))
    assert list(client.stream(job.id)) == []


@pytest.mark.parametrize(
    ("retries", "timeout", "most_seconds"), [(5, None, 150), (5, 20, 35), (0, None, 0)]
)
def test_a_wait_gives_up_in_the_end(client_of, retries, timeout, most_seconds):
    client, clock = client_of(away_for(1e9, None), retries=retries)
    with pytest.raises(Outage):
        client.wait("job_a", timeout)
    assert clock.now <= most_seconds


def test_a_chat_rejoins_its_job_however_often_a_proxy_gives_up(client_of):
    keys = []

    def api(request, _now):
        keys.append(request.headers["Idempotency-Key"])
        return httpx.Response(504) if len(keys) < 20 else httpx.Response(200, json={"id": "a"})

    assert client_of(api)[0].chat([]) == {"id": "a"}
    assert len(set(keys)) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.embed("job_a"),
        lambda client: client.correct("job_a", 1, speakers={"A": "Host"}),
        lambda client: client.enrol("Host", b"sound"),
        lambda client: client.enrol_speaker("Host", "job_a", "A"),
        lambda client: client.retry("job_a"),
    ],
)
def test_a_call_with_no_idempotency_key_is_repeated_only_if_it_had_no_effect(client_of, call):
    def tries_after(first):
        outcomes = iter([first, 400])

        def api(_request, _now):
            if isinstance(outcome := next(outcomes), Exception):
                raise outcome
            return httpx.Response(outcome)

        with pytest.raises((Outage, Refusal)):
            call(client_of(api)[0])
        return 2 - len(list(outcomes))

    assert [tries_after(each) for each in (429, httpx.ConnectError(""))] == [2, 2]
    assert [tries_after(each) for each in (502, 504, httpx.ReadError(""))] == [1, 1, 1]


def test_a_delete_whose_reply_was_lost_has_succeeded(client_of):
    client, _ = client_of(away_for(0.1, httpx.Response(404), 502))
    client.delete("job_a")
    client, clock = client_of(away_for(0.5, httpx.Response(404), 503))
    with pytest.raises(Refusal):  # the API itself has said that it did not finish
        client.delete("job_a")
    assert clock.now >= 0.5


@pytest.mark.parametrize("status", [None, 429, 503])
def test_a_download_that_has_not_begun_is_repeated_like_any_request(client_of, status):
    client, _ = client_of(away_for(3, httpx.Response(200, content=b"rows"), status))
    assert b"".join(client.export("ing_a")) == b"rows"


def test_a_download_says_whether_it_began(client_of):
    def cut_short():
        yield b"ro"
        raise httpx.ReadError("reset")

    with pytest.raises(Outage, match="Cannot reach http://api"):
        client_of(away_for(1e9, None))[0].list_folder("calls")
    client, _ = client_of(lambda *_: httpx.Response(200, content=cut_short()))
    with pytest.raises(Outage, match="broke off"):
        list(client.export("ing_a"))


@pytest.mark.parametrize("seconds", [0.1, 1, 4, 600])
def test_an_ingestions_end_is_seen_soon_and_a_long_one_is_polled_twice_a_second(
    client_of, cluster, seconds
):
    running = cluster.client.ingest("s3://media/nothing/", watch=True)
    ended, polls = cluster.client.cancel_ingestion(running.id), []

    def api(_request, now):
        polls.append(now)
        return httpx.Response(200, text=(running if now < seconds else ended).model_dump_json())

    assert client_of(api)[0].wait_for_ingestion(running.id) == ended
    assert polls[-1] - seconds <= min(0.5, 0.06 + seconds / 10)
    assert len(polls) <= 35 + 2 * seconds
