"""Senders that stop half way hold little, and not for long."""

from contextlib import ExitStack

import psutil
import pytest

from tests.support.cluster import eventually
from tests.support.uploads import FORM, stalled

pytestmark = pytest.mark.lengthy

KINDS = [
    FORM,
    ("POST /v1/audio/transcriptions", *FORM[1:]),
    ("PUT /v1/folders/f?path=a.wav", "application/octet-stream", b""),
    ("POST /v1/jobs", "application/json", b"{"),
    ("POST /dashboard/sign-in", "application/x-www-form-urlencoded", b"key="),
]


def test_a_request_whose_body_stalls_is_answered_and_closed(cluster):
    api, url = cluster.another_api(transfer_stall_seconds=1)
    with cluster.running(api), ExitStack() as stack:
        requests = [stalled(url, cluster.key, kind, 10, 1000) for kind in KINDS]
        requests.append(stalled(url, cluster.key, FORM, 9_000_000, 20_000_000))
        for connection in list(map(stack.enter_context, requests)):
            reply = connection.makefile("rb").read()  # to its end, which is the close
            assert reply.startswith(b"HTTP/1.1 408")
            assert b"OMNISPOOL_TRANSFER_STALL_SECONDS" in reply
    assert list(cluster.objects.open_multiparts("uploads/")) == []


def test_stalled_uploads_hold_little_memory_and_only_a_share_of_the_buffers(cluster):
    def upload(key, size):
        files, fields = {"file": bytes(size)}, {"model": "unhosted"}
        return cluster.http_as(key, url).post("/v1/jobs", files=files, data=fields)

    # Room for 40 parts, of which one owner may have 30.
    api, url = cluster.another_api(upload_buffer_bytes="320MiB")
    staller, other = (cluster.new_key(owner)[0] for owner in ("staller", "other"))
    with cluster.running(api):
        process = psutil.Process(api.process.pid)
        assert upload(other, 9_000_000).status_code == 202
        before = process.memory_info().rss
        with ExitStack() as stack:
            for _ in range(30):
                stack.enter_context(stalled(url, staller, FORM, 7_500_000, 20_000_000))
            assert upload(other, 9_000_000).status_code == 202
            assert process.memory_info().rss - before < 30 * 7_500_000 / 5
            as_json = cluster.http_as(staller, url).post("/v1/jobs", json={"hint": "x" * 10**6})
            for refusal in (upload(staller, 9_000_000), as_json):
                assert refusal.status_code == 429
                assert "Retry-After" in refusal.headers
        eventually(lambda: upload(staller, 9_000_000).status_code == 202, what="the room back")
