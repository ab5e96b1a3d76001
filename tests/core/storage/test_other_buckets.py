"""Buckets with an endpoint, a region or a role of their own, or whose requester pays."""

import json
import os
import threading

import pytest

from omnispool import Client
from omnispool.errors import PermanentFault, SetupError
from omnispool.settings import BucketAccess, load_settings
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import S3Uri
from omnispool_cli.stack.environment import service_variables
from omnispool_cli.stack.folder import DataFolder
from omnispool_cli.stack.own_buckets import check_sources, note_about_buckets, parse_sources
from omnispool_cli.stack.state import StackState
from tests.support.aws import moto_server
from tests.support.cluster import eventually
from tests.support.prefixes import Prefix
from tests.support.web import web_server

CALL = S3Uri("calls", "a.wav")
PORTS = {"api": 1, "postgres": 2, "redis": 3, "s3": 4}


def store_with(cluster, **access):
    buckets = cluster.settings.buckets | {"calls": BucketAccess(**access)}
    return ObjectStore(cluster.settings.model_copy(update={"buckets": buckets}))


def sent_for_a_read(cluster, **access):
    with web_server(lambda _: (200, {"ETag": "1"}, b"sound")) as s3:
        assert store_with(cluster, endpoint_url=s3.url, **access).read(CALL, 0, 5).data == b"sound"
    return s3.received[0].headers


def test_a_bucket_is_signed_for_with_its_own_key_and_region(cluster, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "one that does not exist")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "the shell's")
    keys = {"access_key_id": "THEIRS", "secret_access_key": "secret"}
    headers = sent_for_a_read(cluster, region="eu-north-1", **keys)
    assert "Credential=THEIRS/" in headers["authorization"]
    assert "/eu-north-1/s3/" in headers["authorization"]
    assert not {"x-amz-security-token", "x-amz-request-payer"} & set(headers)


def test_a_requester_agrees_to_pay_under_its_signature(cluster):
    headers = sent_for_a_read(cluster, requester_pays=True)
    assert headers["x-amz-request-payer"] == "requester"
    assert "x-amz-request-payer" in headers["authorization"]


@pytest.mark.lengthy
def test_a_role_is_assumed(cluster, monkeypatch):
    with moto_server() as (url, _):
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", url)
        role = {"role_arn": "arn:aws:iam::123456789012:role/reader", "external_id": "ours"}
        headers = sent_for_a_read(cluster, **role)
    assert "Credential=ASIA" in headers["authorization"]
    assert headers["x-amz-security-token"]


def test_wrong_keys_are_named_and_are_no_outage(cluster):
    keys = {"access_key_id": "unknown", "secret_access_key": "secret"}
    with pytest.raises(PermanentFault, match="does not know our access key"):
        store_with(cluster, **keys).read(CALL, 0, 5)


def test_a_bucket_that_is_missing_from_the_services_store_says_where_it_was_sought(cluster):
    with pytest.raises(PermanentFault, match=r"own store.*--source"):
        cluster.objects.read(S3Uri("no-such-bucket", "a.wav"), 0, 5)


@pytest.mark.parametrize(
    "text", ['{"a": {"secret_access_key": "hush"}}', '{"a": {"hush', '{"a": {"rol": "hush"}}']
)
def test_a_bad_setting_is_named_without_its_secrets(monkeypatch, text):
    monkeypatch.setenv("OMNISPOOL_BUCKETS", text)
    with pytest.raises(SetupError, match="OMNISPOOL_BUCKETS") as caught:
        load_settings(need_database=False)
    assert "hush" not in str(caught.value)


def test_a_source_named_like_the_stacks_bucket_allows_only_its_own_prefix():
    state = StackState(ports=PORTS, sources=parse_sources(["s3://media/calls"]))
    variables = service_variables(state)
    assert variables["OMNISPOOL_ALLOWED_SOURCES"] == "s3://media/calls/"
    assert json.loads(variables["OMNISPOOL_BUCKETS"])["media"] == {}
    assert not [name for name in variables if name.startswith("AWS_")]


def test_a_source_that_cannot_be_listed_stops_the_start_with_the_cause(cluster):
    state = StackState(sources=["s3://no-such-bucket/"])
    with pytest.raises(SetupError, match="NoSuchBucket"):
        check_sources(state, cluster.settings)
    state.s3_access_key = os.environ["AWS_ACCESS_KEY_ID"]
    with pytest.raises(SetupError, match="new shell"):
        check_sources(state, cluster.settings)


def test_a_user_with_aws_settings_is_told_that_the_stack_has_its_own_store(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert "--source" in note_about_buckets(StackState())


@pytest.mark.lengthy
@pytest.mark.slow
def test_outputs_wait_while_their_store_is_away(service):
    written, busy = {}, threading.Event()

    def respond(request):
        if busy.is_set():
            return 503, {}, b"<Error><Code>SlowDown</Code></Error>"
        if not request.body:  # a look at what is there
            return 404, {"Content-Length": "0"}, b""
        written[request.path] = request.body
        if request.path.endswith("_summary.json") and len(written) == 1:
            busy.set()
        return 200, {"Content-Length": "0"}, b""

    prefix = Prefix(service)
    prefix.put({"a.wav": 500})
    with web_server(respond) as store, service.without(service.main_scheduler):
        buckets = json.dumps({"far": {"endpoint_url": store.url}})
        api, url = service.another_api(allowed_outputs="s3://far")
        with service.running(api, service.scheduler(buckets=buckets, allowed_outputs="s3://far")):
            ingestion = prefix.start(Client(url, service.key), output="s3://far/", formats=["txt"])
            eventually(lambda: sum(r.path == "/far/a.wav.txt" for r in store.received) >= 4)
            busy.clear()
            assert service.client.wait_for_ingestion(ingestion.id, 60).counts.succeeded == 1
    assert written["/far/a.wav.txt"] == b"500 Hz\n"


def test_a_source_of_an_earlier_start_does_not_come_back_through_env(tmp_path, monkeypatch):
    for name in ("OMNISPOOL_BUCKETS", "OMNISPOOL_ALLOWED_SOURCES"):
        monkeypatch.delenv(name, raising=False)
    folder = DataFolder(tmp_path)
    folder.prepare(["whisper-base"], None, sources=["s3://calls/"])
    for name, value in folder.environment().items():
        monkeypatch.setenv(name, value)
    folder.prepare(["whisper-base"], None, sources=["s3://media/some/"])
    assert folder.environment()["OMNISPOOL_ALLOWED_SOURCES"] == "s3://media/some/"
    assert "calls" not in folder.environment()["OMNISPOOL_BUCKETS"]
