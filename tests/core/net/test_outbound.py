"""http inputs and webhooks. Every request here goes to a server of the test's own, on loopback."""

import asyncio
import gzip
import socket
import ssl
import threading
import time
import tracemalloc
import zlib
from contextlib import suppress
from ipaddress import ip_network

import pytest
import trustme
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from omnispool import Client
from omnispool.errors import OmnispoolError
from omnispool.net import outbound
from omnispool_worker.pipeline.sources import open_source
from tests.support.cluster import eventually
from tests.support.media import encode, tone, wav
from tests.support.scripted import script
from tests.support.web import web_server

AUDIO = wav(tone(1, 620))
OURS = [ip_network("127.0.0.1/32")]


def fetch(service, url):
    return service.client.wait(service.client.submit(url, **script()).id, 60)


def test_a_signed_url_is_fetched_through_a_redirect_and_never_shown(service):
    def respond(request):
        return (200, {}, AUDIO) if request.path == "/b" else (302, {"Location": "/b"}, b"")

    with web_server(respond) as server:
        job = fetch(service, server.url.replace("//", "//me:hush@") + "/a?signature=hush")
    assert job.result.text == "620 Hz"
    assert server.received[0].path == "/a?signature=hush"
    assert server.received[0].headers["authorization"].startswith("Basic ")
    assert "hush" not in job.model_dump_json()


@pytest.mark.parametrize(
    ("reply", "code", "attempts"),
    [
        ((404, {}, b""), "input_not_found", 1),
        ((403, {}, b""), "input_forbidden", 1),
        ((200, {}, b""), "empty_file", 1),
        ((302, {"Location": "/again?signature=hush"}, b""), "fetch_failed", 1),
        ((302, {"Location": "file:///etc/passwd"}, b""), "fetch_failed", 1),
        ((200, {"Content-Length": str(10**13)}, b""), "file_too_large", 1),
        ((200, {"Content-Length": "99999"}, AUDIO), "fetch_failed", 5),
    ],
    ids=["missing", "expired", "empty", "loop", "scheme", "huge", "cut off"],
)
def test_failures_are_named_and_keep_the_signature_out_of_everything(
    service, reply, code, attempts
):
    with web_server(lambda _: reply) as server:
        job = fetch(service, f"{server.url}/a?signature=hush")
    assert (job.error.code, job.attempts) == (code, attempts)
    logs = "".join(path.read_text() for path in service.folder.logs.glob("*.log"))
    assert "hush" not in logs + job.model_dump_json() + str(service.client.events(job.id))


@pytest.mark.parametrize(
    ("query", "advice"), [("?id=7", "not public"), ("?X-Amz-Signature=0", "may have expired")]
)
def test_only_a_signed_url_is_said_to_have_expired(service, query, advice):
    with web_server(lambda _: (403, {}, b"")) as server:
        assert advice in fetch(service, f"{server.url}/a{query}").error.message


def test_white_space_around_a_pasted_address_is_dropped_from_a_url_and_named_in_a_key(service):
    with web_server(lambda _: (200, {}, AUDIO)) as server:
        assert fetch(service, f" {server.url}/a b.wav \n").result.text == "620 Hz"
    assert server.received[0].path == "/a%20b.wav"
    assert "ends with white space" in fetch(service, "s3://media/a.wav ").error.message


def test_a_telephone_file_is_known_by_the_path_of_its_url(service):
    samples = encode("alaw", "pcm_alaw", tone(2, 620, 8000), rate=8000)
    with web_server(lambda _: (200, {}, samples)) as server:
        assert fetch(service, f"{server.url}/call%2Ealaw?name=a.wav").result.text == "620 Hz"


def test_a_redirect_to_a_refused_address_is_not_followed(service):
    with (
        web_server(host="127.0.0.2") as forbidden,
        web_server(lambda _: (307, {"Location": forbidden.url}, b"")) as server,
    ):
        assert fetch(service, server.url).error.code == "address_not_allowed"
        for body in ({"inputs": [{"uri": forbidden.url}]}, {"webhook_url": forbidden.url}):
            reply = service.http.post("/v1/jobs", json={"inputs": [{"uri": server.url}]} | body)
            assert reply.json()["error"]["code"] == "address_not_allowed"
    assert forbidden.received == []


def get(url):
    async def run():
        async with outbound.guarded_request("GET", url, OURS) as response:
            return response.status_code

    return asyncio.run(run())


def test_a_name_is_checked_after_dns_and_reached_at_that_very_address(monkeypatch):
    answers = [["127.0.0.1"], ["127.0.0.2"], ["127.0.0.1"]]

    async def resolve(_host):
        return answers.pop(0)

    authority, tls, trust = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.create_default_context(),
    )
    authority.issue_cert("media.test").configure_cert(tls)
    authority.configure_trust(trust)
    monkeypatch.setattr(outbound, "resolve", resolve)
    monkeypatch.setattr(outbound, "_tls", lambda: trust)
    with web_server(tls=tls) as server:
        assert get(f"https://media.test:{server.server_port}/") == 200
        with pytest.raises(OmnispoolError, match="private"):
            get(f"https://media.test:{server.server_port}/")
        with pytest.raises(OmnispoolError, match="certificate"):
            get(f"https://other.test:{server.server_port}/")
    assert [request.headers["host"] for request in server.received] == [
        f"media.test:{server.server_port}"
    ]


@pytest.mark.parametrize(
    ("limit", "pause", "cause"),
    [
        ({"max_download_bytes": 100_000}, 0, "larger"),
        ({"max_download_seconds": 0.3}, 0.05, "more than"),
        ({"transfer_stall_seconds": 0.5, "min_transfer_rate": 5_000_000}, 0.05, "less than"),
        ({"transfer_stall_seconds": 0.5}, 1, "sent nothing"),
    ],
)
def test_a_download_is_stopped_at_its_limits_and_leaves_no_file(
    cluster, tmp_path, monkeypatch, limit, pause, cause
):
    def chunks():
        for _ in range(100):
            time.sleep(pause)
            yield bytes(50_000)

    async def download(url):
        async with open_source(url, cluster.objects, cluster.settings.model_copy(update=limit)):
            pass

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with (
        web_server(lambda _: (200, {}, chunks())) as server,
        pytest.raises(OmnispoolError, match=cause),
    ):
        asyncio.run(download(server.url))
    assert list(tmp_path.iterdir()) == []


def downloaded(cluster, encoding, body, **limits):
    async def download(url):
        settings = cluster.settings.model_copy(update=limits)
        async with open_source(url, cluster.objects, settings) as source:
            return await source.read(0, source.size)

    with web_server(lambda _: (200, {"Content-Encoding": encoding}, body)) as server:
        return asyncio.run(download(server.url))


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("GZIP", lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:])),
        ("deflate", zlib.compress),
        ("deflate", lambda data: zlib.compress(data, wbits=-15)),
        ("deflate, gzip", lambda data: gzip.compress(zlib.compress(data))),
        ("aws-chunked", bytes),
    ],
    ids=["gzip", "two members", "zlib", "raw deflate", "two layers", "no compression"],
)
def test_a_compressed_reply_is_inflated(cluster, encoding, compress):
    audio = wav(tone(100))  # several steps of inflating
    assert downloaded(cluster, encoding, compress(audio)) == audio


EMPTY_BLOCK = b"\0\0\0\xff\xff"


@pytest.mark.parametrize(
    ("encoding", "inner", "cause"),
    [
        ("gzip", lambda: gzip.compress(bytes(100_000_000), 1), "larger than the limit"),
        ("gzip", lambda: gzip.compress(b"") * 2_000_000, "almost nothing"),
        ("deflate", lambda: zlib.compress(b"")[:2] + EMPTY_BLOCK * 8_000_000, "almost nothing"),
    ],
    ids=["zeros", "empty members", "empty blocks"],
)
def test_the_download_limit_holds_while_a_reply_is_inflated(cluster, encoding, inner, cause):
    bomb = gzip.compress(inner())
    tracemalloc.start()
    try:
        with pytest.raises(OmnispoolError, match=cause):
            downloaded(cluster, f"{encoding}, gzip", bomb, max_download_bytes=20_000_000)
        _, most_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert most_bytes < 10_000_000


def test_headers_that_trickle_in_are_given_up_on(cluster):
    def trickle(listener):
        with listener.accept()[0] as connection, suppress(ConnectionError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nX: ")
            for _ in range(100):
                connection.sendall(b"x")
                time.sleep(0.05)

    async def download(url):
        settings = cluster.settings.model_copy(update={"transfer_stall_seconds": 0.5})
        async with open_source(url, cluster.objects, settings):
            pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, args=(listener,), daemon=True).start()
        with pytest.raises(OmnispoolError, match="no reply within"):
            asyncio.run(download(f"http://127.0.0.1:{listener.getsockname()[1]}/"))


def test_a_webhook_is_signed_for_its_owner_and_retried_until_it_is_taken(service):
    key = service.new_key("hooked")[0]
    secret = service.http_as(key).get("/v1/webhook-secret").json()["secret"]
    statuses = [500, 404, 204]
    with (
        web_server(lambda _: (statuses.pop(0), {}, b"")) as server,
        Client(service.url, key) as client,
    ):
        job = client.submit("s3://media/nowhere", webhook_url=server.url, metadata={"é": 1})
        eventually(lambda: client.events(job.id)[-1].type == "webhook_delivered")
    assert len({(request.headers["webhook-id"], request.body) for request in server.received}) == 1
    last = server.received[2]
    payload = Webhook(secret).verify(last.body, last.headers)
    error = payload["data"].pop("error")
    assert (payload["type"], error["code"]) == ("job.failed", "input_not_found")
    assert payload["data"] == {
        "id": job.id,
        "run": 1,
        "status": "failed",
        "metadata": {"é": 1},
        "duration": None,
    }
    with pytest.raises(WebhookVerificationError):
        Webhook(service.folder.load().webhook_secret).verify(last.body, last.headers)
