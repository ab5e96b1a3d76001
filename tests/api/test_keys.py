"""Keys that are made over HTTP, and what their rights hold them to."""

import uuid
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from omnispool import Client
from omnispool.errors import Refusal
from tests.support.prefixes import TONES, Prefix

PARKED = {"model": "unhosted"}


@pytest.fixture
def customer(cluster):
    """Makes a key with these rights for a new owner, and gives its client."""

    def customer(**rights):
        made = cluster.client.create_key(str(uuid.uuid4()), **rights)
        client = Client(cluster.url, made.key)
        client.made, client.http = made, cluster.http_as(made.key)
        return client

    return customer


def refusal_of(call, *arguments, **fields):
    with pytest.raises(Refusal) as caught:
        call(*arguments, **fields)
    return caught.value.status, caught.value.code


def test_an_admin_makes_lists_and_revokes_a_key(cluster, customer):
    client = customer(sources=["s3://media/a"], max_backlog=5)
    (listed,) = cluster.client.keys(client.made.owner)
    assert listed.model_dump() == client.made.model_dump(exclude={"key"})
    assert (listed.sources, listed.max_backlog, listed.admin) == (["s3://media/a/"], 5, False)
    assert client.made.key not in cluster.http.get("/v1/keys").text
    cluster.client.revoke_key(listed.id)
    assert refusal_of(client.models) == (401, "unauthorized")


def test_keys_come_in_pages(cluster):
    owner = str(uuid.uuid4())
    made = [cluster.client.create_key(owner).id for _ in range(3)]
    first = cluster.http.get("/v1/keys", params={"owner": owner, "limit": 2}).json()
    rest = cluster.http.get("/v1/keys", params={"owner": owner, "after": first["last_id"]}).json()
    assert [key["id"] for key in first["data"] + rest["data"]] == made[::-1]


@pytest.mark.parametrize(
    ("rights", "code"),
    [
        ({"sources": ["s3://elsewhere/"]}, "source_not_allowed"),
        ({"outputs": ["s3://omnispool/results/"]}, "source_not_allowed"),
        ({"sources": ["media/a"]}, "invalid_uri"),
        ({"expires_at": "2020-01-01T00:00:00Z"}, "invalid_request"),
        ({"expires_at": "2999-01-01T00:00:00"}, "invalid_request"),
        ({"expires_at": "9999-12-31T23:59:59-05:00"}, "invalid_request"),
        ({"admin": True, "max_priority": "low"}, "invalid_request"),
        ({"scope": "upload", "admin": True}, "invalid_request"),
        ({"scope": "upload", "sources": ["s3://media/"]}, "invalid_request"),
        ({"source": ["s3://media/"]}, "unknown_field"),
    ],
)
def test_a_key_that_could_not_work_as_asked_is_refused(customer, rights, code):
    assert refusal_of(customer, **rights)[1] == code


@pytest.mark.parametrize("uri", ["s3://media/c/12/a.wav", "s3://media/c/2/a.wav", "s3://media/c/1"])
def test_no_route_reads_outside_a_keys_sources(customer, uri):
    client, refused = customer(sources=["s3://media/c/1"]), (403, "source_not_allowed")
    assert client.submit("s3://media/c/1/a.wav", **PARKED).status == "queued"
    assert refusal_of(client.submit, uri, **PARKED) == refused
    assert refusal_of(client.ingest, manifest=uri) == refused
    assert refusal_of(client.ingest, "s3://media/c/") == refused
    sound = {"type": "audio_url", "audio_url": {"url": uri}}
    assert refusal_of(client.chat, [{"role": "user", "content": [sound]}]) == refused


def test_outputs_are_the_sources_unless_they_are_given(customer):
    source, elsewhere = "s3://media/nothing/1/", "s3://media/nothing/out/"
    reader = customer(sources=[source])
    assert refusal_of(reader.ingest, source, output=elsewhere) == (403, "source_not_allowed")
    assert reader.ingest(source, output=source, dry_run=True).output == source
    writer = customer(sources=[source], outputs=[elsewhere])
    assert refusal_of(writer.ingest, source, output=source) == (403, "source_not_allowed")
    assert writer.ingest(source, output=elsewhere, dry_run=True).output == elsewhere


@pytest.mark.lengthy
def test_a_manifests_rows_are_held_to_the_key_too(service, customer):
    own, other = Prefix(service), Prefix(service)
    other.put({"a.wav": 440})
    rows = f"uri,priority\n{own.source}a.wav,\n{other.source}a.wav,\n{own.source}b.wav,high\n"
    own.put({"a.wav": 440, "b.wav": 440, "rows.csv": rows.encode()})
    client = customer(sources=[own.source], max_priority="normal")
    ingestion = client.ingest(manifest=f"{own.source}rows.csv", job=TONES)
    client.wait_for_ingestion(ingestion.id, 60)
    codes = [outcome.error and outcome.error.code for outcome in client.outcomes(ingestion.id)]
    assert codes == [None, "source_not_allowed", "priority_not_allowed"]


def test_a_priority_above_the_keys_is_refused_and_the_default_is_lowered(customer):
    client, uri = customer(sources=["s3://media/"], max_priority="low"), "s3://media/a.wav"
    assert client.submit(uri, **PARKED).priority == "low"
    refused = (403, "priority_not_allowed")
    assert refusal_of(client.submit, uri, priority="normal", **PARKED) == refused
    assert refusal_of(client.ingest, "s3://media/a/", job={"priority": "high"}) == refused


def test_an_expiry_may_be_in_any_zone(customer):
    assert customer(expires_at="2999-01-02T00:00+23:00").made.expires_at.hour == 1


def test_a_key_stops_at_its_expiry(cluster, customer):
    client = customer(expires_at=datetime.now(UTC) + timedelta(minutes=5))
    assert client.models()
    cluster.sql("UPDATE api_keys SET expires_at = now() WHERE id = :id", id=client.made.id)
    assert refusal_of(client.models) == (401, "unauthorized")


def test_the_metrics_need_an_admin_or_the_right(cluster, customer):
    assert customer().http.get("/metrics").status_code == 403
    assert customer(metrics=True).http.get("/metrics").status_code == 200
    assert cluster.http.get("/metrics").status_code == 200


def test_a_default_key_reads_urls_and_its_owners_uploads_at_no_more_than_normal_priority(customer):
    client = customer()
    made = client.made
    assert (made.sources, made.max_priority, made.metrics) == ([], "normal", False)
    assert refusal_of(client.submit, "s3://media/a.wav", **PARKED) == (403, "source_not_allowed")
    for uri in (client.upload(b"sound").uri, "https://example.com/a.wav"):
        assert client.submit(uri, **PARKED).priority == "normal"
        assert refusal_of(client.submit, uri, priority="high")[1] == "priority_not_allowed"


def test_a_keys_rights_are_changed_one_by_one_and_null_means_the_default(cluster, customer):
    client = customer(max_backlog=5)
    change = partial(cluster.client.update_key, client.made.id)
    changed = change(sources=["s3://media/a"], max_priority="high", metrics=True)
    assert (changed.sources, changed.max_backlog) == (["s3://media/a/"], 5)
    assert client.submit("s3://media/a/1.wav", priority="high", **PARKED).status == "queued"

    changed = change(max_priority=None, metrics=None)
    assert (changed.sources, changed.max_priority) == (["s3://media/a/"], "normal")
    assert client.http.get("/metrics").status_code == 403
    assert (change(admin=True).sources, change(admin=False).sources) == (None, [])
    assert refusal_of(change, sources=["s3://elsewhere/"])[1] == "source_not_allowed"
    assert (
        refusal_of(change, owner="another")[1]
        == refusal_of(change, sorces=None)[1]
        == "unknown_field"
    )
    assert change(scope="upload").scope == "upload"
    assert refusal_of(change, sources=["s3://media/"])[1] == "invalid_request"
    cluster.client.revoke_key(client.made.id)
    assert refusal_of(change, metrics=True) == (409, "wrong_status")


def test_a_webhook_shows_only_its_host_and_its_secret_can_be_replaced(cluster, customer):
    client, url = customer(), "https://user:pass@hooks.example.com:8443/T0/secret?token=secret"
    job = client.submit(b"sound", webhook_url=url, **PARKED)
    folder = client.list_folder("none")[0]
    ingestion = client.ingest(folder, webhook_url=url, job={"webhook_url": url}, watch=True)
    shown = {job.webhook_url, ingestion.webhook_url, ingestion.job["webhook_url"]}
    assert shown == {"https://hooks.example.com:8443"}
    client.delete_ingestion(ingestion.id)
    client.delete(job.id)

    old = client.http.get("/v1/webhook-secret").json()
    new = client.http.post("/v1/webhook-secret").json()
    for_admin = cluster.http.get("/v1/webhook-secret", params={"owner": client.made.owner})
    assert old != new == for_admin.json()
