"""Two customers with default keys, and a web page's key, try every route on the others' work.

The routes come from the OpenAPI document, so a new one fails here until it is given a case.
"""

import json
import re
import uuid
from dataclasses import dataclass, field

import pytest

from omnispool import Client
from omnispool.store.voices import add_to_voice
from omnispool.voiceprints import Voiceprint
from tests.support.batches import TRANSCRIPTIONS, data_url, transcription
from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.prefixes import TONES, Prefix
from tests.support.scripted import script
from tests.support.stored_text import all_objects

pytestmark = pytest.mark.lengthy

SOUND = wav(tone(1))
VOICEPRINT = Voiceprint(model="m", seconds=9, wideband=[1], narrowband=[1], narrowband_seconds=0)
OPEN_TO_ALL = {"GET /healthz", "GET /readyz"}
# These take nothing that could name another's work, but for `owner` where they list it.
NAME_NOTHING = {
    "POST /v1/uploads", "POST /v1/files", "POST /v1/keys", "POST /v1/webhook-secret",
    "GET /v1/models", "GET /v1/models/{id}",
}  # fmt: skip
FOR_A_PAGE = {
    "POST /v1/uploads", "GET /v1/uploads/{id}", "POST /v1/uploads/{id}/complete",
    "DELETE /v1/uploads/{id}", "POST /v1/jobs", "GET /v1/jobs", "GET /v1/jobs/{id}",
    "GET /v1/jobs/{id}/result", "GET /v1/jobs/{id}/stream", "GET /v1/jobs/{id}/events",
    "GET /v1/jobs/{id}/audio", "GET /v1/jobs/{id}/shots/{index}", "POST /v1/jobs/{id}/cancel",
}  # fmt: skip


@dataclass
class Customer:
    owner: str
    key: str
    client: Client
    word: str
    ids: dict = field(default_factory=dict)  # by the collection in a route's path
    uris: list = field(default_factory=list)
    prefixes: list = field(default_factory=list)


def new_customer(cluster):
    """Has a default key, and one of everything. Its own bucket is open only to a second key."""
    owner, word = f"customer-{uuid.uuid4().hex}", f"word{uuid.uuid4().hex}"
    made, bucket = cluster.client.create_key(owner), Prefix(cluster)
    client, says = Client(cluster.url, made.key), script(say=word)
    job = client.wait(client.submit((f"{word}.wav", SOUND), **says).id, 60)
    upload = client.upload((f"{word}.wav", SOUND))
    client.put_folder_file("calls", f"{word}.wav", SOUND)
    folder = client.list_folder("calls")[0]
    watch = client.ingest(folder, job=says, watch=True)
    file = client.create_file(transcription(word, data_url(SOUND), **says).encode())
    batch = client.wait_for_batch(client.create_batch(file.id, TRANSCRIPTIONS).id, 60)
    bucket.put({"a.wav": 440})
    backend = Client(cluster.url, cluster.client.create_key(owner, sources=[bucket.source]).key)
    backend.wait_for_ingestion(bucket.start(backend, job=says).id, 60)
    eventually(lambda: client.ingestion(watch.id).counts.succeeded)
    client.pause(watch.id)
    chat = client.chat([{"role": "user", "content": word}], model="scripted-text")
    ids = {
        "responses": [chat["id"].replace("chatcmpl-", "resp_")],
        "jobs": [job.id],
        "ingestions": [watch.id, batch.ingestion],
        "uploads": [upload.id],
        "files": [file.id, batch.output_file_id],
        "batches": [batch.id],
        "keys": [made.id],
        "voices": [add_to_voice(cluster.database, owner, word, VOICEPRINT).id],
        "owners": [owner],
        "folders": ["calls", "uploads"],
    }
    uris = [job.inputs[0].uri, *job.result.artifacts.values(), upload.uri, f"job://{job.id}"]
    uris += [f"{folder}{word}.wav", f"{bucket.source}a.wav", f"{bucket.output}a.wav.json"]
    uris.append(f"s3://omnispool/uploads/files/{file.id}")
    return Customer(
        owner, made.key, client, word, ids, uris, [folder, bucket.source, "s3://media/"]
    )


@pytest.fixture(scope="module")
def customers(with_text_model):
    both = [new_customer(with_text_model) for _ in range(2)]
    yield both
    for customer in both:
        with_text_model.client.delete_owner(customer.owner)


def operations(cluster):
    paths = cluster.http.get("/openapi.json").json()["paths"]
    found = {f"{m.upper()} {path}": paths[path][m] for path in paths for m in paths[path]}
    assert len(found) > 40
    return {route: found[route] for route in found.keys() - OPEN_TO_ALL}


def bodies_naming(victim, own_source):
    """Returns, for each route whose body can name something, a request for each such thing."""
    ask = {"prompt": "What?", "model": "scripted-text"}

    def chat(uri):
        content = [{"type": "audio_url", "audio_url": {"url": uri}}]
        model = "scripted-text" if uri.startswith("job://") else "scripted-chat"
        return {"json": {"model": model, "messages": [{"role": "user", "content": content}]}}

    forms = [{"files": {"file_url": (None, uri)}} for uri in victim.uris]
    return {
        "POST /v1/jobs": [
            {"json": {"inputs": [{"uri": uri}], **(ask if uri.startswith("job://") else TONES)}}
            for uri in victim.uris
        ],
        "POST /v1/ingestions": [
            *({"json": {"source": prefix}} for prefix in victim.prefixes),
            *({"json": {"manifest": uri}} for uri in victim.uris),
            *({"json": {"source": own_source, "output": each}} for each in victim.prefixes),
        ],
        "POST /v1/chat/completions": list(map(chat, victim.uris)),
        "POST /v1/responses": [
            {"json": {"model": "scripted-text", "input": "What?", "previous_response_id": each}}
            for each in victim.ids["responses"]
        ],
        "POST /v1/audio/transcriptions": forms,
        "POST /v1/audio/translations": forms,
        "POST /v1/voices": [
            {"json": {"name": "Ada", "job": victim.ids["jobs"][0], "speaker": "A"}}
        ],
        "POST /v1/batches": [
            {"json": {"input_file_id": file_id, "endpoint": TRANSCRIPTIONS}}
            for file_id in victim.ids["files"]
        ],
    }


def requests_on(victim, route, operation):
    """Yields the route's path for each of the victim's ids, with and without naming the owner."""
    path = route.split()[1]
    takes = {each["name"] for each in operation.get("parameters", []) if each["in"] == "query"}
    needed = {"q": victim.word, "path": f"{victim.word}.wav"}
    queries = [{}, {"owner": victim.owner}, {"ingestion": victim.ids["ingestions"][0]}]
    for each in victim.ids[path.split("/")[2]] if "{" in path else [""]:
        for query in (query for query in queries if query.keys() <= takes):
            params = query | {name: needed[name] for name in needed.keys() & takes}
            yield re.sub(r"{\w+}", each, path.replace("{index}", "0")), params


def all_of(cluster, customer):
    """Returns all that is stored for the customer."""
    tables = ("jobs", "ingestions", "files", "direct_uploads", "api_keys", "voices")
    query = "SELECT t::text FROM {} AS t WHERE owner = :owner ORDER BY id"
    rows = [cluster.sql(query.format(table), owner=customer.owner) for table in tables]
    objects = [cluster.read(uri) for uri in customer.uris if uri.startswith("s3://")]
    return rows, objects, sorted(all_objects(cluster, customer.prefixes[0]))


@pytest.mark.parametrize("order", [1, -1])
def test_neither_customer_gets_or_changes_anything_of_the_other(cluster, customers, order):
    intruder, victim = customers[::order]
    http, before = cluster.http_as(intruder.key), all_of(cluster, victim)
    bodies = bodies_naming(victim, intruder.prefixes[0])
    hidden = [victim.owner, *(each for kind in ("jobs", "files") for each in victim.ids[kind])]
    for route, operation in operations(cluster).items():
        method, path = route.split()
        if route in bodies:
            for body in bodies[route]:
                assert 400 <= http.request(method, path, **body).status_code < 500, (route, body)
        elif route not in NAME_NOTHING:
            assert "{" in path or method == "GET", f"{route} needs a case in this test"
            for url, params in requests_on(victim, route, operation):
                if "/folders/" in path and "owner" not in params and method != "GET":
                    continue  # that is the intruder's own folder of the same name
                correction = {"version": 1, "segments": [{"index": 0, "text": "Mine"}]}
                body = correction if route == "PATCH /v1/jobs/{id}/result" else None
                reply = http.request(method, url, params=params, json=body)
                if "owner" in params or re.search("{(id|owner)}", path):
                    assert reply.status_code in (403, 404), (route, params, reply.text)
                else:
                    shown = [each for each in (victim.word, *hidden) if each in reply.text]
                    assert (shown, reply.status_code in (200, 403)) == ([], True), route
    assert http.post("/v1/keys", json={"owner": victim.owner}).status_code == 403
    assert http.post("/v1/webhook-secret", params={"owner": victim.owner}).status_code == 403
    assert all_of(cluster, victim) == before


def test_the_rows_of_a_manifest_and_the_lines_of_a_batch_get_nothing_either(customers):
    intruder, victim = customers
    client, questions = intruder.client, {"prompt": "What?", "model": "scripted-text"}
    rows = [{"uri": uri} | (questions if uri.startswith("job:") else {}) for uri in victim.uris]
    client.put_folder_file("lists", "all.jsonl", "\n".join(map(json.dumps, rows)).encode())
    ingestion = client.ingest(manifest=client.list_folder("lists")[0] + "all.jsonl", job=TONES)
    counts = client.wait_for_ingestion(ingestion.id, 60).counts
    assert (counts.succeeded, counts.failed) == (0, len(rows))

    lines = "\n".join(transcription(str(n), uri) for n, uri in enumerate(victim.uris))
    batch = client.create_batch(client.create_file(lines.encode()).id, TRANSCRIPTIONS)
    counts = client.wait_for_batch(batch.id, 60).request_counts
    assert (counts.completed, counts.failed) == (0, len(rows))
    # These repeat the ids that the intruder gave, which another test would take for a leak.
    client.delete_ingestion(ingestion.id)
    client.delete_batch(batch.id)


def test_a_pages_key_reaches_nothing_of_its_own_owners_but_what_it_made(cluster, customers):
    owner = customers[0]
    key = cluster.client.create_key(owner.owner, scope="upload").key
    http, page = cluster.http_as(key), Client(cluster.url, key)
    before = all_of(cluster, owner)
    for route, operation in operations(cluster).items():
        method, path = route.split()
        if route not in FOR_A_PAGE:
            reply = http.request(method, re.sub(r"{\w+}", "x", path))
            assert (reply.status_code, reply.json()["error"]["code"][:3]) in (
                (403, "out"),
                (403, "adm"),
            ), route
        elif "{" in path:
            for url, params in requests_on(owner, route, operation):
                assert http.request(method, url, params=params).status_code == 404, route
    for uri in [*owner.uris, "https://example.com/a.wav"]:
        assert http.post("/v1/jobs", json={"inputs": [{"uri": uri}]}).status_code == 403, uri
    hooked = {"files": {"file": SOUND}, "data": {"webhook_url": "https://example.com/"}}
    assert http.post("/v1/jobs", **hooked).status_code == 403
    assert list(page.jobs()) == []
    sign_in = {"data": {"key": key}, "headers": {"Sec-Fetch-Site": "same-origin"}}
    assert http.post("/dashboard/sign-in", **sign_in).status_code == 403
    assert all_of(cluster, owner) == before

    direct = page.wait(page.submit(page.upload(SOUND).uri, **script(say="Mine")).id, 60)
    assert [segment.text for segment in page.stream(direct.id)] == ["Mine"]
    assert (page.result(direct.id), page.events(direct.id)[-1].type) == ("Mine\n", "succeeded")
    parked = {"model": "unhosted", "idempotency_key": "shared"}
    owners, own = owner.client.submit(SOUND, **parked), page.submit(SOUND, **parked)
    assert own.id != owners.id
    assert page.cancel(own.id).status == "cancelled"
    owner.client.retry(own.id)
    assert [job.id for job in page.jobs()] == [own.id, direct.id]
