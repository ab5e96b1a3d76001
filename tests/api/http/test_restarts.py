"""An API that is told to stop, or whose S3 is slow."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from omnispool import Client
from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.uploads import stalled
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy

FOLDER_FILE = ("PUT /v1/folders/restart?path={}", "application/octet-stream", b"")


def test_waits_end_early_uploads_finish_and_the_rest_get_503(cluster):
    api, url = cluster.another_api(drain_seconds=3, models="unhosted")
    key = cluster.new_key("restarted")[0]
    http, client = cluster.http_as(key, url), Client(url, key, retries=1)

    def upload(name):
        return stalled(url, key, (FOLDER_FILE[0].format(name), *FOLDER_FILE[1:]), 5, 10)

    def transcribe(hertz, **fields):
        form = {"data": {"model": "unhosted", **fields}, "files": {"file": wav(tone(1, hertz))}}
        return http.post("/v1/audio/transcriptions", **form)

    with cluster.running(api), ThreadPoolExecutor() as pool:
        job = client.submit("s3://media/a.wav", model="unhosted")
        with upload("finished") as finishing, upload("stuck") as stuck:
            poll = pool.submit(http.get, f"/v1/jobs/{job.id}?wait=60")
            patient = pool.submit(client.wait, job.id, 60)
            plain, streamed = (
                pool.submit(transcribe, 300),
                pool.submit(transcribe, 400, stream="true"),
            )
            eventually(lambda: len(list(client.jobs())) == 3)
            api.ask_to_stop()
            assert poll.result().json()["status"] == "queued"
            assert (plain.result().status_code, plain.result().headers["Retry-After"]) == (503, "5")
            assert '"code": "unavailable"' in streamed.result().text
            finishing.sendall(bytes(5))
            assert finishing.recv(1000).startswith(b"HTTP/1.1 204")
            assert stuck.recv(1000).startswith(b"HTTP/1.1 503")
        api.wait_or_kill()
        cluster.revive(api)
        for each in client.jobs():
            client.cancel(each.id)
        assert patient.result().status == "cancelled"
    assert "Traceback" not in api.log_tail(30)


def test_a_slow_s3_is_not_reported_as_an_outage_of_postgres(cluster):
    with ExitStack() as stack:
        released = threading.Event()

        def respond(request):
            if "/slow/" in request.path:
                released.wait(60)
            return 204, {}, b""

        s3 = stack.enter_context(web_server(respond))
        access = {"endpoint_url": s3.url, "access_key_id": "key", "secret_access_key": "secret"}
        api, url = cluster.another_api(buckets=json.dumps({"*": access}))
        stack.enter_context(cluster.running(api))
        stack.callback(released.set)
        for _ in range(50):
            route = ("DELETE /v1/folders/slow?path=a", "text/plain", b"")
            stack.enter_context(stalled(url, cluster.key, route, 0, 0))
        eventually(lambda: sum("/slow/" in request.path for request in s3.received) >= 40)
        assert cluster.http_as(cluster.key, url).get("/v1/jobs").status_code == 200
