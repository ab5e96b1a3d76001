"""Files that go straight to S3."""

import uuid

import httpx
import pytest

from omnispool.errors import Refusal
from omnispool.storage.uris import S3Uri
from omnispool_scheduler.retention import expire, sweep_orphans
from tests.support.media import tone, wav
from tests.support.scripted import script

TWO_PARTS = 8 * 1024 * 1024 + 5


@pytest.fixture
def client(cluster):
    return cluster.client_of(str(uuid.uuid4()))


def open_uploads(cluster):
    return [
        each["Key"]
        for each in cluster.s3.list_multipart_uploads(Bucket="omnispool").get("Uploads", [])
    ]


def test_an_upload_is_an_input_for_its_owner_alone(service, client):
    uri = client.upload(("C:\\calls\\día 1.wav", wav(tone(1, 700)))).uri
    assert uri.endswith("/día 1.wav")
    assert client.wait(client.submit(uri, **script()).id, 60).result.text == "700 Hz"
    for other in (service.client_of("another"), service.client):
        with pytest.raises(Refusal, match="private"):
            other.submit(uri)


@pytest.mark.parametrize(
    "name", ["", "..", "a/../..", "x" * 1000 + ".wav", "a\nb\t.wav", "日" * 300]
)
def test_any_name_gives_an_address_that_a_job_may_use(cluster, client, name):
    uri = client.upload((name, b"sound")).uri
    assert cluster.read(uri) == b"sound"
    assert client.submit(uri, model="unhosted").status == "queued"


@pytest.mark.lengthy
def test_a_part_of_another_size_is_refused_and_an_upload_resumes(cluster, client):
    content = bytes(range(256)) * (TWO_PARTS // 256) + b"12345"
    upload = client.start_upload("a.wav", len(content))
    first, last = upload.parts
    assert httpx.put(last.url, content=b"123456").status_code == 403
    assert httpx.put(last.url, content=content[last.offset :]).is_success
    with pytest.raises(Refusal, match=r"1 of the 2 parts are missing or have another size: 1\."):
        client.complete_upload(upload.id)
    (missing,) = client.get_upload(upload.id).parts
    assert httpx.put(missing.url, content=content[: first.size]).is_success
    assert client.complete_upload(upload.id) == client.complete_upload(upload.id)
    assert cluster.read(upload.uri) == content
    client.delete_upload(upload.id)
    assert cluster.objects.is_missing(S3Uri.parse(upload.uri))


def test_completing_again_works_if_the_first_answer_was_never_recorded(cluster, client):
    upload = client.upload(b"sound")
    cluster.sql("UPDATE direct_uploads SET completed = false WHERE id = :id", id=upload.id)
    assert client.complete_upload(upload.id).status == "completed"


@pytest.mark.parametrize(("size", "code"), [(0, "empty_file"), (10**10 + 1, "file_too_large")])
def test_the_size_is_limited(client, size, code):
    with pytest.raises(Refusal) as caught:
        client.start_upload("a.wav", size)
    assert caught.value.code == code


def test_an_abandoned_upload_is_swept_and_a_completed_one_stays(cluster, client):
    abandoned, completed = client.start_upload("a.wav", 5), client.upload(b"sound")
    assert httpx.put(abandoned.parts[0].url, content=b"sound").is_success
    assert S3Uri.parse(abandoned.uri).key in open_uploads(cluster)
    ids = [abandoned.id, completed.id]
    cluster.sql("UPDATE direct_uploads SET expires_at = now() WHERE id = ANY(:ids)", ids=ids)
    expire(cluster.database, cluster.objects, cluster.settings)
    assert S3Uri.parse(abandoned.uri).key not in open_uploads(cluster)
    assert cluster.sql("SELECT id FROM direct_uploads WHERE id = ANY(:ids)", ids=ids) == []
    assert cluster.read(completed.uri) == b"sound"


@pytest.mark.lengthy
def test_retention_leaves_a_file_that_a_waiting_job_needs(cluster, client):
    needed, unused = (client.upload(b"sound").uri for _ in range(2))
    client.submit(needed, model="unhosted")
    at_once = cluster.settings.model_copy(update={"upload_retention_days": 1e-9})
    sweep_orphans(cluster.database, cluster.objects, at_once)
    assert cluster.read(needed) == b"sound"
    assert cluster.objects.is_missing(S3Uri.parse(unused))
