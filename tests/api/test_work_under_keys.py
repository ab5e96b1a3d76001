"""Watches, and retries, run under a key."""

import uuid

import pytest

from omnispool import Client
from omnispool.errors import Refusal
from tests.support.cluster import eventually
from tests.support.prefixes import TONES, Prefix

PARKED = {"model": "unhosted"}


@pytest.fixture
def new_key(cluster):
    """Makes keys of one new owner, and gives each one's client."""
    owner = str(uuid.uuid4())

    def new_key(**rights):
        made = cluster.client.create_key(owner, **rights)
        client = Client(cluster.url, made.key, retries=0)
        client.key_id = made.id
        return client

    return new_key


def refusal_of(call, *arguments):
    with pytest.raises(Refusal) as caught:
        call(*arguments)
    return caught.value.code


@pytest.mark.lengthy
@pytest.mark.parametrize("fate", ["revoked", "expired", "changed"])
def test_a_watch_pauses_with_its_key_and_loses_nothing_when_another_resumes_it(
    service, new_key, fate
):
    prefix, admin = Prefix(service), service.client
    old, new = (new_key(sources=[prefix.source]) for _ in range(2))
    watch = prefix.start(old, watch=True)
    if fate == "revoked":
        admin.revoke_key(old.key_id)
    elif fate == "changed":
        admin.update_key(old.key_id, sources=None)
    else:
        service.sql("UPDATE api_keys SET expires_at = now() WHERE id = :id", id=old.key_id)
    because = eventually(lambda: new.ingestion(watch.id).paused_because)
    assert (new.ingestion(watch.id).status, fate in because.message) == ("paused", True)

    prefix.put({"meanwhile.wav": 440})
    assert refusal_of(new_key().resume, watch.id) == "source_not_allowed"
    assert new.resume(watch.id).paused_because is None
    eventually(lambda: new.ingestion(watch.id).counts.succeeded == 1)
    admin.revoke_key(new.key_id)
    assert new.key_id in admin.ingestion(watch.id).paused_because.message
    assert admin.resume(watch.id).status == "running"
    admin.cancel_ingestion(watch.id)


def test_a_watch_that_was_moved_first_outlives_its_old_key_and_stays_cancelled(cluster, new_key):
    prefix = Prefix(cluster)
    old, new = (new_key(sources=[prefix.source]) for _ in range(2))
    watch = prefix.start(old, watch=True)
    new.resume(watch.id)
    cluster.client.revoke_key(old.key_id)
    assert new.ingestion(watch.id).status == "running"
    new.cancel_ingestion(watch.id)
    assert refusal_of(new.retry_ingestion, watch.id) == "wrong_status"


def test_a_key_that_has_lost_a_bucket_cannot_resume_an_ingestion_of_it(cluster, new_key):
    prefix = Prefix(cluster)
    prefix.put({"a.wav": 440})
    maker = new_key(sources=[prefix.source])
    ingestion = maker.pause(prefix.start(maker, job=PARKED).id)
    cluster.client.update_key(maker.key_id, sources=[])
    assert refusal_of(maker.resume, ingestion.id) == "source_not_allowed"
    maker.delete_ingestion(ingestion.id)


@pytest.mark.lengthy
def test_retrying_what_failed_in_a_watch_leaves_the_watch_with_its_key(service, new_key):
    prefix = Prefix(service)
    prefix.put({"a.wav": b"not media"})
    maker, visitor = (new_key(sources=[prefix.source]) for _ in range(2))
    watch = prefix.start(maker, watch=True)
    eventually(lambda: maker.ingestion(watch.id).counts.failed)
    assert refusal_of(new_key().retry_ingestion, watch.id) == "source_not_allowed"
    visitor.retry(next(maker.jobs()).id)
    service.client.revoke_key(visitor.key_id)
    assert maker.ingestion(watch.id).status == "running"
    maker.delete_ingestion(watch.id)


def test_a_job_is_retried_under_the_rights_and_the_backlog_of_the_key_that_asks(new_key):
    rights = {"sources": ["s3://media/"], "max_priority": "high", "max_backlog": 1}
    maker = new_key(**rights)
    job = maker.cancel(maker.submit("s3://media/a.wav", priority="high", **PARKED).id)
    assert refusal_of(new_key(max_priority="high").retry, job.id) == "source_not_allowed"
    assert refusal_of(new_key(sources=["s3://media/"]).retry, job.id) == "priority_not_allowed"
    asker = new_key(**rights)
    filler = asker.submit("s3://media/b.wav", **PARKED)
    assert refusal_of(asker.retry, job.id) == "backlog_full"
    asker.cancel(filler.id)
    assert asker.retry(job.id).run == 2
    assert refusal_of(asker.retry, filler.id) == "backlog_full"
    assert maker.retry(filler.id).run == 2


@pytest.mark.lengthy
def test_an_ingestion_is_retried_under_those_rights_row_by_row(service, new_key):
    own, wider = Prefix(service), Prefix(service)
    own.put({"rows.csv": f"uri\n{own.source}a.wav\n{wider.source}a.wav\n".encode()})
    maker = new_key(sources=[own.source, wider.source])
    ingestion = maker.ingest(manifest=f"{own.source}rows.csv", job=TONES)
    assert maker.wait_for_ingestion(ingestion.id, 60).counts.failed == 2
    for prefix in (own, wider):
        prefix.put({"a.wav": 440})

    assert refusal_of(new_key().retry_ingestion, ingestion.id) == "source_not_allowed"
    # An admin lends no rights, so the second retry is held to those of the first.
    for asker in (new_key(sources=[own.source]), service.client):
        maker.wait_for_ingestion(asker.retry_ingestion(ingestion.id).id, 60)
        codes = [row.error and row.error.code for row in maker.outcomes(ingestion.id)]
        assert codes == [None, "source_not_allowed"]
