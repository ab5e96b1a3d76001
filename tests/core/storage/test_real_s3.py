"""Ways in which AWS and other stores differ from the local one."""

import base64
import hashlib
import os
import ssl
import time

import httpx
import jwt
import pytest

from omnispool.errors import Outage, PermanentFault, Refusal, SetupError
from omnispool.ids import new_id
from omnispool.settings import load_settings
from omnispool.storage import objects as objects_module
from omnispool.storage.failures import StoreUnavailable
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import S3Uri, folders_prefix
from omnispool_scheduler.ingestions.event_queues import EventQueue
from omnispool_scheduler.retention import sweep_orphans
from tests.support.aws import moto_server
from tests.support.cluster import eventually
from tests.support.uploads import stalled
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy

FAR = S3Uri("far", "a.wav")
KEYS = {"access_key_id": "key", "secret_access_key": "secret"}
DENIED = "User: arn:aws:iam::123456789012:user/us is not authorized to perform: kms:Decrypt"


def error(status, code, message=""):
    return status, {}, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


def store_with(cluster, name, url, **access):
    buckets = cluster.settings.buckets | {name: KEYS | {"endpoint_url": url} | access}
    return ObjectStore(cluster.settings_with(buckets=buckets))


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time", type("Clock", (), {"sleep": float}))


@pytest.fixture(scope="module")
def aws():
    with moto_server() as (url, client):
        yield url, client("s3")


def test_the_stores_own_words_name_a_missing_right(cluster):
    with web_server(lambda _: error(403, "AccessDenied", DENIED)) as s3:
        far, own = store_with(cluster, "far", s3.url), store_with(cluster, "omnispool", s3.url)
        for kind, call in (
            (PermanentFault, lambda: far.read(FAR, 0, 1)),
            (PermanentFault, lambda: far.list_page(FAR, "")),
            (PermanentFault, lambda: far.write(FAR, b"", "text/plain")),
            (Outage, own.check_round_trip),
        ):
            with pytest.raises(kind, match="kms:Decrypt"):
                call()


def test_a_copy_that_cannot_be_written_is_an_outage_and_not_the_sources_fault(cluster):
    def only_reading(request):
        if request.body or "x-amz-copy-source" in request.headers:
            return error(403, "AccessDenied")
        return 200, {"ETag": "1", "Content-Length": "5"}, b"sound"

    with web_server(only_reading) as s3, pytest.raises(Outage):
        store_with(cluster, "omnispool", s3.url).copy(S3Uri("omnispool", "a.flac"), "b.flac")


def test_a_short_slowdown_is_outlasted_within_the_call(cluster, no_pauses):
    replies = iter([error(503, "SlowDown"), error(429, "TooMany"), error(503, "SlowDown")])
    with web_server(lambda _: next(replies, (200, {"ETag": "1"}, b"sound"))) as s3:
        assert store_with(cluster, "far", s3.url).read(FAR, 0, 5).data == b"sound"


@pytest.mark.parametrize(
    "reply",
    [error(429, "TooManyRequests"), error(500, "InternalError"), error(400, "RequestTimeout")],
)
def test_an_error_that_will_pass_fails_nothing(cluster, no_pauses, reply):
    with web_server(lambda _: reply) as s3:
        far = store_with(cluster, "far", s3.url)
        for call in (far.head, far.find, lambda uri: far.write(uri, b"", "text/plain")):
            if call != far.head or reply[0] != 400:  # the reply to a HEAD has no code
                with pytest.raises(StoreUnavailable):
                    call(FAR)


def test_a_lasting_500_is_the_names_fault_only_if_the_bucket_answers(
    cluster, no_pauses, monkeypatch
):
    monkeypatch.setattr(objects_module, "_SECONDS_TO_RETRY_500", 0)
    for failing, kind in (("/far/a.wav", PermanentFault), ("/far", StoreUnavailable)):
        with (
            web_server(
                lambda r, failing=failing: (500 if failing in r.path else 200, {}, b"")
            ) as s3,
            pytest.raises(kind),
        ):
            store_with(cluster, "far", s3.url).write(FAR, b"", "text/plain")


def test_a_500_after_a_success_is_given_its_time_anew(cluster, no_pauses, monkeypatch):
    is_failing, clock = [], [0]
    monkeypatch.setattr(objects_module, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    with web_server(
        lambda r: (500 if is_failing and "a.wav" in r.path else 200, {"ETag": "1"}, b"")
    ) as s3:
        far = store_with(cluster, "far", s3.url)
        for _ in range(2):
            is_failing.append(True)
            with pytest.raises(StoreUnavailable):
                far.read(FAR, 0, 1)
            is_failing.clear()
            far.read(FAR, 0, 1)
            clock[0] += 100


def test_input_faults_write_nothing_and_no_probe_is_written_twice(cluster):
    objects, written = ObjectStore(cluster.settings), []
    with pytest.raises(PermanentFault):
        objects.head(S3Uri("media", "missing"))
    events = objects._s3.meta.events
    events.register(
        "provide-client-params.s3.PutObject", lambda params, **_: written.append(params["Key"])
    )
    for _ in range(3):
        with pytest.raises(PermanentFault):
            objects.head(S3Uri("media", "missing"))
    assert written == []
    objects.check_round_trip()
    objects.check_round_trip()
    assert len(set(written)) == 2
    assert not set(written) & set(cluster.own_keys("uploads/probes/"))


def test_credentials_that_come_after_the_start_are_found(cluster, tmp_path, monkeypatch):
    lines = [
        f"{n.lower()} = {os.environ[n]}" for n in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
    ]
    for name in [name for name in os.environ if name.startswith("AWS_") and "ENDPOINT" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    objects = ObjectStore(cluster.settings_with(buckets={}))
    with web_server(lambda _: (200, {}, b"{}")) as sqs:
        calls = (objects.ping, EventQueue(cluster.database, f"{sqs.url}/1/events"))
        for call in calls:
            with pytest.raises(Outage, match=r"(?i)credentials"):
                call()
        (tmp_path / "credentials").write_text("\n".join(["[default]", *lines]))
        for call in calls:
            call()


def test_what_is_written_to_an_endpoint_has_the_checksum_that_object_lock_needs(cluster, tmp_path):
    (path := tmp_path / "table").write_bytes(b"from a file")
    with web_server(lambda _: (200, {"ETag": "1"}, b"")) as s3:
        own = store_with(cluster, "omnispool", s3.url)
        own.put("a", b"from memory", "text/plain")
        own.write(S3Uri("omnispool", "b"), path, "text/csv")
        with path.open("rb") as file:
            own.put_part("c", "upload", 1, file)
    assert [request.body for request in s3.received] == [b"from memory", *[b"from a file"] * 2]
    for request in s3.received:
        assert (
            base64.b64decode(request.headers["content-md5"]) == hashlib.md5(request.body).digest()
        )


@pytest.mark.parametrize("region", ["us-east-1", "eu-north-1"])
def test_a_bucket_is_made_in_its_region(cluster, aws, region):
    url, s3 = aws
    for _ in range(2):
        store_with(cluster, "*", url, region=region).create_bucket(region)
    location = s3.get_bucket_location(Bucket=region)["LocationConstraint"]
    assert (location or "us-east-1") == region


def test_a_directory_bucket_is_refused_where_it_would_be_listed(cluster, monkeypatch):
    monkeypatch.setenv("OMNISPOOL_S3_BUCKET", "ours--use1-az4--x-s3")
    with pytest.raises(SetupError, match=r"OMNISPOOL_S3_BUCKET.*directory bucket"):
        load_settings()
    with pytest.raises(Refusal, match="directory bucket"):
        cluster.client.ingest("s3://theirs--use1-az4--x-s3/calls/")


def test_every_part_of_an_upload_but_the_last_has_one_size(cluster):
    owner, part = new_id("owner"), 8 * 1024 * 1024
    kind = ("PUT /v1/folders/even?path=a", "application/octet-stream", b"odd")

    def sizes():
        pages = cluster.s3.list_multipart_uploads(Bucket="omnispool", Prefix=folders_prefix(owner))
        uploads = [(each["Key"], each["UploadId"]) for each in pages.get("Uploads", [])]
        return [part.size for each in uploads for part in cluster.objects.received_parts(*each)]

    with stalled(cluster.url, cluster.new_key(owner)[0], kind, 2 * part + 500_000, 3 * part):
        eventually(lambda: len(sizes()) == 2)
        assert sizes() == [part, part]


def test_abandoned_parts_in_a_folder_are_swept_but_not_those_of_a_direct_upload(cluster):
    owner = new_id("owner")
    direct = cluster.client_of(owner).start_upload("a.wav", 5)
    cluster.http_as(None).put(direct.parts[0].url, content=b"sound").raise_for_status()
    ours, foreign = f"{folders_prefix(owner)}calls/a.wav", "folders/someone-elses"
    for key in (ours, foreign):
        upload_id = cluster.objects.start_multipart(key)
        cluster.objects.put_part(key, upload_id, 1, b"sound")

    def left_after_sweep(days):
        settings = cluster.settings.model_copy(update={"orphan_retention_days": days})
        sweep_orphans(cluster.database, cluster.objects, settings)
        found = cluster.s3.list_multipart_uploads(Bucket="omnispool", Prefix="folders/")["Uploads"]
        return [
            key in {each["Key"] for each in found}
            for key in (ours, foreign, S3Uri.parse(direct.uri).key)
        ]

    assert left_after_sweep(1) == [True, True, True]
    assert left_after_sweep(-1) == [False, True, True]
    cluster.objects.abort_multipart(foreign, upload_id)


@pytest.mark.parametrize("store", ["moto", "seaweedfs"])
def test_erasing_leaves_no_version(cluster, aws, empty, store):
    url, s3 = aws if store == "moto" else (None, cluster.s3)
    buckets = {"*": KEYS | {"endpoint_url": url}} if url else cluster.settings.buckets
    settings = cluster.settings_with(s3_bucket="versioned", buckets=buckets)
    objects, erased, hidden = ObjectStore(settings), new_id("job"), new_id("job")
    s3.create_bucket(Bucket="versioned")
    s3.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    keys = [f"uploads/{erased}/1", f"uploads/{erased}/10", f"uploads/{hidden}/0"]
    for key in keys * 2:
        objects.put(key, b"sound", "audio/wav")

    def versions():
        found = s3.list_object_versions(Bucket="versioned")
        return sorted(v["Key"] for v in found.get("Versions", []) + found.get("DeleteMarkers", []))

    objects.delete(keys[:1])
    assert versions() == sorted(keys[1:] * 2)
    objects.delete_prefix(f"uploads/{erased}/")
    s3.delete_object(Bucket="versioned", Key=keys[2])  # as release 0.1.0 erased
    assert versions() == keys[2:] * 3
    for name in ("erased", "swept"):
        objects.put(key := f"{folders_prefix('team')}{name}/a.wav", b"sound", "audio/wav")
        s3.delete_object(Bucket="versioned", Key=key)
    objects.erase(prefixes=[f"{folders_prefix('team')}erased/"])
    assert not any("/erased/" in key for key in versions())
    sweep_orphans(empty, objects, settings.model_copy(update={"orphan_retention_days": -1}))
    assert versions() == []


@pytest.mark.parametrize(
    ("versioning", "listings"),
    [("", 0), ("<Status>Enabled</Status>", 1), ("<Status>Suspended</Status>", 1), (None, 1)],
)
def test_versions_are_listed_only_in_a_bucket_that_may_have_some(cluster, versioning, listings):
    def respond(request):
        if "?versioning" not in request.path:
            return 200, {}, b"<ListVersionsResult/>"
        if versioning is None:
            return error(403, "AccessDenied")
        return 200, {}, f"<VersioningConfiguration>{versioning}</VersioningConfiguration>".encode()

    with web_server(respond) as s3:
        assert list(store_with(cluster, "omnispool", s3.url).list_hidden("results/")) == []
    assert sum("?versions" in request.path for request in s3.received) == listings


def test_a_user_is_told_when_versions_could_not_be_erased(cluster):
    def respond(request):
        if "versions" in request.path:
            return error(403, "AccessDenied")
        return 204, {"x-amz-delete-marker": "true"}, b""

    with web_server(respond) as s3, pytest.raises(Refusal, match="s3:ListBucketVersions"):
        store_with(cluster, "omnispool", s3.url).erase(["a", "b"])
    assert {"/omnispool/a", "/omnispool/b"} <= {request.path for request in s3.received}


@pytest.mark.slow
def test_seaweedfs_cleans_no_folder_of_the_stacks_buckets(cluster):
    cluster.s3.create_bucket(Bucket="control")
    for bucket in ("omnispool", "media", "control"):
        cluster.s3.put_object(Bucket=bucket, Key="emptied/a", Body=b"a")
        cluster.s3.delete_object(Bucket=bucket, Key="emptied/a")
    if " 4.18 " not in cluster.s3_server.log.read_text():
        pytest.skip("This SeaweedFS has a mended cleaner.")
    state, certificate = cluster.folder.load(), cluster.folder.path / "s3.pem"
    tls = ssl.create_default_context(cafile=certificate)
    tls.load_cert_chain(certificate)
    token = jwt.encode({"exp": time.time() + 600}, state.s3_signing_key, "HS256")

    def folder_status(bucket):
        url = f"https://127.0.0.1:{state.ports['filer']}/buckets/{bucket}/emptied/"
        return httpx.get(url, headers={"Authorization": f"Bearer {token}"}, verify=tls).status_code

    eventually(lambda: time.sleep(1) or folder_status("control") == 404, 200)
    assert folder_status("omnispool") == folder_status("media") == 200
    assert cluster.own_keys("emptied") == []
