import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.cluster import eventually
from tests.support.media import film, tone, wav
from tests.support.scripted import script

INPUTS = [{"uri": "s3://media/a.wav"}]
PARKED = {"model": "unhosted", "inputs": INPUTS}


def test_an_upload_alone_is_a_whole_request(service):
    reply = service.http.post(
        "/v1/jobs",
        files={"file": ("día 1.wav", wav(tone(1, 500)))},
        data={"voice_detection": "false"},
    )
    assert reply.status_code == 202
    assert (
        reply.json() | {"status": "queued", "task": "transcribe", "model": "scripted"}
        == reply.json()
    )
    job = service.http.get(reply.headers["Location"], params={"wait": 60}).json()
    assert (job["status"], job["attempts"], job["progress"]) == ("succeeded", 1, 1)
    assert job["inputs"][0]["filename"] == "día 1.wav"
    assert job["result"]["inputs"] == [{"kind": "audio", "duration": 1.0, "track": 0}]
    assert job["result"]["segments"] == [{"start": 0, "end": 1, "text": "500 Hz", "input": 0}]
    assert json.loads(service.read(job["result"]["artifacts"]["json"])) == job["result"]
    assert service.read(job["result"]["artifacts"]["txt"]) == b"500 Hz\n"
    events = service.client.events(job["id"])
    assert [event.type for event in events] == ["queued", "started", "succeeded"]
    assert events[1].worker.startswith("worker_")


@pytest.mark.parametrize("key", ["take #1?.wav", "a+b %20c.wav", "通話/録音.WAV", "no-extension"])
def test_s3_keys_are_opaque(service, key):
    job = service.client.submit(service.put(key, wav(tone(1, 300))), **script())
    assert service.client.wait(job.id, 60).result.text == "300 Hz"


def test_each_result_format(service, submit):
    job = service.client.wait(submit(steps={"say": "a <b> & c"}).id, 60)
    assert service.client.result(job.id, "txt") == "a <b> & c\n"
    assert service.client.result(job.id, "srt") == "1\n00:00:00,000 --> 00:00:01,000\na ‹b› & c\n\n"
    assert service.client.result(job.id, "vtt").endswith("00:00:01.000\na &lt;b&gt; &amp; c\n\n")
    assert json.loads(service.client.result(job.id, "json"))["text"] == "a <b> & c"
    assert service.http.get(f"/v1/jobs/{job.id}/result?format=doc").status_code == 422


def test_waiting_ends_with_the_job_or_with_the_time(service, submit):
    parked = submit(model="unhosted")
    assert service.client.get(parked.id, wait=0.2).status == "queued"
    assert service.http.get(f"/v1/jobs/{parked.id}/result").status_code == 409
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.client.get, parked.id, wait=60)
        service.client.get(parked.id, wait=0.3)
        service.client.cancel(parked.id)
        assert waiting.result(timeout=30).status == "cancelled"


@pytest.mark.parametrize(
    ("body", "status", "code", "param"),
    [
        ({"inputs": INPUTS, "model": "whisper-bass"}, 422, "unknown_model", "model"),
        ({"inputs": INPUTS, "langauge": "en"}, 422, "unknown_field", "langauge"),
        ({"inputs": [{"url": "s3://media/a"}]}, 422, "unknown_field", "inputs.0.url"),
        ({"inputs": INPUTS, "language": "klingon"}, 422, "unknown_language", "language"),
        ({"inputs": INPUTS, "hint": "a\0b"}, 422, "invalid_text", "hint"),
        ({"inputs": INPUTS, "hint": "<|en|>"}, 422, "reserved_text", "hint"),
        ({"inputs": INPUTS, "metadata": {"k": ["\ud800"]}}, 422, "invalid_text", "metadata.k.0"),
        ({"inputs": INPUTS, "metadata": {"\0": 1}}, 422, "invalid_text", "metadata"),
        ({"inputs": INPUTS, "metadata": {"k": float("inf")}}, 422, "invalid_request", "metadata.k"),
        ({"inputs": INPUTS, "prompt": "Why?"}, 422, "unsupported_task", "task"),
        ({"inputs": INPUTS, "task": "transcribe", "prompt": "x"}, 422, "invalid_request", "prompt"),
        (
            {"inputs": INPUTS, "task": "translate", "model": "whisper-large-v3-turbo"},
            422, "unsupported_task", "task",
        ),
        ({"inputs": INPUTS * 2}, 422, "invalid_request", "inputs"),
        ({"inputs": []}, 422, "invalid_request", "inputs"),
        ({"inputs": [{"uri": "/etc/passwd"}]}, 422, "invalid_uri", "inputs.0.uri"),
        ({"inputs": [{"uri": "s3://media"}]}, 422, "invalid_uri", "inputs.0.uri"),
        ({"inputs": [{"uri": "s3://media/../omnispool/x"}]}, 422, "invalid_uri", "inputs.0.uri"),
        ({"inputs": [{"uri": "s3://media2/a"}]}, 403, "source_not_allowed", "inputs.0.uri"),
        ({"inputs": INPUTS, "hint": "x" * 2_000_000}, 413, "request_too_large", None),
        ([1], 422, "invalid_request", None),
        (b"{", 400, "invalid_json", None),
        (b'{"metadata":' + b"[" * 70 + b"]" * 70 + b"}", 422, "invalid_request", "metadata"),
        (b"[" * 200_000, 422, "invalid_request", None),
    ],
    ids=lambda value: str(value)[:40],
)  # fmt: skip
def test_bad_requests_are_refused_by_name(cluster, body, status, code, param):
    content = body if isinstance(body, bytes) else json.dumps(body)
    reply = cluster.http.post("/v1/jobs", content=content)
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], error["param"]) == (status, code, param)
    assert set(error) == {"code", "message", "param", "type"}


@pytest.mark.parametrize(
    "path", ["/v1/jobs/a%00b", "/v1/jobs?model=%00", "/v1/jobs?metadata.%00=1"]
)
def test_nul_in_a_url_is_refused(cluster, path):
    assert cluster.http.get(path).json()["error"]["code"] == "invalid_text"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(cluster, encoding):
    body = json.dumps(PARKED | {"language": "pt-BR", "hint": None}).encode(encoding)
    assert cluster.http.post("/v1/jobs", content=body).json()["language"] == "pt"


@pytest.mark.parametrize(
    ("content", "data", "code"),
    [
        (b"", {}, "empty_file"),
        (b"x", {"model": "nope"}, "unknown_model"),
        (b"x", {"modle": "scripted"}, "unknown_field"),
        (b"x", {"metadata": "{"}, "invalid_json"),
        (b"x", {"hint": "\0"}, "invalid_text"),
        (b"x", {"hint": b"\xed\xa0\x80"}, "invalid_text"),
    ],
)
def test_a_refused_upload_leaves_nothing(cluster, content, data, code):
    before = cluster.own_keys("uploads/")
    reply = cluster.http.post("/v1/jobs", files={"file": ("a.wav", content)}, data=data)
    assert (reply.status_code // 100, reply.json()["error"]["code"]) == (4, code)
    assert cluster.own_keys("uploads/") == before


def test_a_form_that_is_cut_off_makes_no_job(cluster):
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nhalf a fi'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    reply = cluster.http.post("/v1/jobs", content=body, headers=headers)
    assert reply.status_code == 400
    assert "closing boundary" in reply.json()["error"]["message"]


@pytest.mark.lengthy
def test_a_large_upload_arrives_whole_and_is_not_held_in_memory(cluster):
    block, blocks, peak = os.urandom(1 << 20), 200, 0
    api = psutil.Process(cluster.api.process.pid)
    before = api.memory_info().rss

    def body():
        nonlocal peak
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        for _ in range(blocks):
            peak = max(peak, api.memory_info().rss)
            yield block
        yield b'\r\n--b\r\nContent-Disposition: form-data; name="model"\r\n\r\n'
        yield b"unhosted\r\n--b--\r\n"

    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    job = cluster.http.post("/v1/jobs", content=body(), headers=headers).json()
    stored = cluster.read(job["inputs"][0]["uri"])
    assert hashlib.sha256(stored).digest() == hashlib.sha256(block * blocks).digest()
    assert peak - before < len(stored) / 2
    cluster.client.delete(job["id"])


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (None, "input_not_found"),
        (b"", "empty_file"),
        (b"Dear diary, " * 100, "not_media"),
        (film(1), "no_audio"),
    ],
    ids=["missing", "empty", "text", "mute"],
)
def test_bad_inputs_fail_once_and_alone(service, submit, content, code):
    uri = "s3://media/missing.wav" if content is None else service.put(f"bad/{code}.mp3", content)
    good, bad = submit(steps={"sleep": 0.2}), service.client.submit(uri)
    bad = service.client.wait(bad.id, 60)
    assert (bad.status, bad.error.code, bad.attempts) == ("failed", code, 1)
    assert uri in bad.error.message
    assert service.client.wait(good.id, 60).status == "succeeded"


def test_output_that_postgres_cannot_store_is_cleaned(service, submit):
    job = service.client.wait(submit(steps={"say": "a\0b\ud800"}).id, 60)
    assert job.result.text == "a\ufffdb\ufffd"


def test_listing_filters_and_pages(cluster):
    secret, _ = cluster.new_key("lister")
    http = cluster.http_as(secret)
    ids = [
        http.post(
            "/v1/jobs",
            json=PARKED
            | {"inputs": [{"uri": f"s3://media/{n}"}], "metadata": {"n": n, "odd": str(n % 2)}},
        ).json()["id"]
        for n in range(5)
    ]
    http.post(f"/v1/jobs/{ids[1]}/cancel")

    def listed(**params):
        return [job["id"] for job in http.get("/v1/jobs", params=params).json()["data"]]

    page = http.get("/v1/jobs?limit=3").json()
    assert (page["has_more"], page["last_id"], "result" in page["data"][0]) == (True, ids[2], False)
    assert listed() == ids[::-1]
    assert listed(after=ids[2]) == [ids[1], ids[0]]
    assert listed(status="cancelled") == [ids[1]]
    assert listed(uri="s3://media/3") == [ids[3]]
    assert listed(model="scripted") == []
    assert listed(**{"metadata.odd": "1"}) == [ids[3], ids[1]]
    assert listed(**{"metadata.n": "4"}) == [ids[4]]
    assert http.get("/v1/jobs?staus=failed").json()["error"]["code"] == "unknown_field"


def test_fifty_concurrent_posts_with_one_idempotency_key_make_one_job(cluster):
    body, headers = PARKED | {"metadata": {"race": "yes"}}, {"Idempotency-Key": "race"}
    with ThreadPoolExecutor(50) as pool:
        replies = list(
            pool.map(lambda _: cluster.http.post("/v1/jobs", json=body, headers=headers), range(50))
        )
    assert {reply.status_code for reply in replies} == {202}
    jobs = list(cluster.client.jobs(metadata={"race": "yes"}))
    assert {reply.json()["id"] for reply in replies} == {jobs[0].id} == {job.id for job in jobs}


def test_an_idempotency_key_is_bound_to_its_owner_request_and_day(cluster):
    def post(http, content):
        return http.post(
            "/v1/jobs",
            files={"file": ("a", content)},
            data={"model": "unhosted"},
            headers={"Idempotency-Key": "upload"},
        )

    first = post(cluster.http, b"one").json()["id"]
    uploads = cluster.own_keys("uploads/")
    assert post(cluster.http, b"one").json()["id"] == first
    assert post(cluster.http, b"two").status_code == 409
    assert cluster.own_keys("uploads/") == uploads
    assert post(cluster.http_as(cluster.new_key("other")[0]), b"one").json()["id"] != first
    cluster.sql("UPDATE idempotency_keys SET created_at = created_at - interval '25 hours'")
    assert post(cluster.http, b"two").json()["id"] != first


def test_models_count_ready_workers(service):
    def models():
        return {model.id: model for model in service.client.models(all=True)}

    eventually(lambda: models()["scripted"].workers == 1)
    assert models()["scripted"].default_for == ["transcribe", "translate"]
    assert models()["whisper-large-v3-turbo"].tasks == ["transcribe"]
    assert models()["unhosted"].workers == 0


def test_health_and_the_api_description_need_no_key(cluster):
    anyone = cluster.http_as(None)
    assert [anyone.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200] * 3
    post = anyone.get("/openapi.json").json()["paths"]["/v1/jobs"]["post"]
    for example in post["requestBody"]["content"]["application/json"]["examples"].values():
        assert cluster.http.post("/v1/jobs", json=example["value"]).status_code == 202
    assert anyone.get("/v2").json()["error"]["code"] == "not_found"
