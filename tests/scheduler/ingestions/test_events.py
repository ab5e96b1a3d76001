"""Watches that S3's event notifications tell of new objects."""

import json
from contextlib import contextmanager
from urllib.parse import quote_plus

import pytest

from omnispool.errors import Refusal
from omnispool.ingestions.s3_events import read_events
from tests.support.aws import moto_server
from tests.support.cluster import eventually
from tests.support.prefixes import Prefix

ODD = "día 1+1 100%25.wav"


def record(key, name="ObjectCreated:Put", bucket="media"):
    detail = {"bucket": {"name": bucket}, "object": {"key": quote_plus(key), "eTag": "stale"}}
    return {"eventName": name, "s3": detail}


@contextmanager
def watching(prefix, **fields):
    client = prefix.cluster.client
    watch = prefix.start(watch=True, formats=["txt"], **fields)
    prefix.counts = lambda: client.ingestion(watch.id).counts
    try:
        yield watch
    finally:
        client.cancel_ingestion(watch.id)


def is_settled(cluster, watch):
    return not cluster.sql("SELECT 1 FROM announced_objects WHERE ingestion_id = :id", id=watch.id)


@pytest.mark.parametrize(
    ("message", "keys"),
    [
        ({"Records": [record(ODD)]}, {ODD}),
        (
            {
                "EventName": "s3:ObjectCreated:Put",
                "Records": [record("a/b", "s3:ObjectCreated:Put")],
            },
            {"a/b"},
        ),
        ({"Type": "Notification", "Message": json.dumps({"Records": [record(ODD)]})}, {ODD}),
        ({"detail-type": "Object Created", "detail": record("a b")["s3"]}, {"a b", "a+b"}),
        ({"detail-type": "Object Deleted", "detail": record("a")["s3"]}, set()),
        (
            {"Records": [record("a", "ObjectRemoved:Delete"), record("a\0"), record("a" * 1025)]},
            set(),
        ),
        ({"Service": "Amazon S3", "Event": "s3:TestEvent"}, set()),
    ],
)
def test_each_form_of_notification_is_read(message, keys):
    assert {uri.key for event in read_events(message) for uri in event} == keys


@pytest.mark.parametrize(
    "message", [[], 7, {}, {"Records": 7}, {"Records": [{"s3": {}}]}, {"Message": 7}]
)
def test_anything_else_is_refused(message):
    with pytest.raises(Refusal):
        read_events(message)


@pytest.mark.lengthy
def test_with_listing_off_an_event_starts_one_job_however_often_it_comes(service):
    prefix = Prefix(service)
    prefix.put({"unannounced.wav": 400, ODD: 500, "notes.txt": b"text"})
    with watching(prefix, listing_interval=0) as watch:
        records = [record(prefix.key + name) for name in (ODD, ODD, "gone.wav", "notes.txt")]
        records += [record(prefix.key + ODD, "ObjectRemoved:Delete"), record("elsewhere/a.wav")]
        receipt = service.client.post_events(watch.id, {"Records": records})
        assert (receipt.accepted, receipt.ignored) == (4, 2)
        eventually(lambda: prefix.counts().succeeded)
        assert prefix.written(f"{ODD}.txt") == "500 Hz\n"

        service.client.post_events(watch.id, {"Records": records})
        eventually(lambda: is_settled(service, watch))
        assert service.client.ingestion(watch.id).chosen.objects == 1

        prefix.put({ODD: 600})
        service.client.post_events(watch.id, {"Records": records})
        eventually(lambda: prefix.counts().succeeded == 2)
        assert prefix.written(f"{ODD}.txt") == "600 Hz\n"
        assert service.client.ingestion(watch.id).status == "running"
    with pytest.raises(Refusal, match="is cancelled"):
        service.client.post_events(watch.id, {"Records": records})


@pytest.mark.lengthy
def test_events_slow_the_listing_and_the_two_never_do_an_object_twice(service):
    prefix = Prefix(service)
    prefix.put({"a.wav": 400})
    with watching(prefix) as watch:
        eventually(lambda: prefix.counts().succeeded)
        service.client.post_events(watch.id, {"Records": [record(f"{prefix.key}a.wav")]})
        slowed = "SELECT 1 FROM ingestions WHERE id = :id AND listing_due_at > now() + '10 min'"
        eventually(lambda: is_settled(service, watch) and service.sql(slowed, id=watch.id))
        assert service.client.ingestion(watch.id).chosen.objects == 1

        prefix.put({"event lost.wav": 500})
        service.sql("UPDATE ingestions SET listing_due_at = now() WHERE id = :id", id=watch.id)
        eventually(lambda: prefix.counts().succeeded == 2)


@pytest.mark.lengthy
def test_a_queue_carries_s3s_own_events_to_the_watch_that_they_concern(service):
    prefix, other = Prefix(service), Prefix(service)
    with (
        moto_server() as (_, client_for),
        watching(prefix, listing_interval=0),
        watching(other, listing_interval=0),
    ):
        sqs, s3 = client_for("sqs"), client_for("s3")
        queue = sqs.create_queue(QueueName="events")["QueueUrl"]

        def attributes():
            return sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]

        # moto's bucket makes the events, and the real one has the objects.
        s3.create_bucket(Bucket="media")
        rule = {"QueueArn": attributes()["QueueArn"], "Events": ["s3:ObjectCreated:*"]}
        configuration = {"QueueConfigurations": [rule]}
        s3.put_bucket_notification_configuration(
            Bucket="media", NotificationConfiguration=configuration
        )
        sqs.send_message(QueueUrl=queue, MessageBody="not an event")
        prefix.put({"día 1.wav": 500})
        other.put({"día 1.wav": 600})
        s3.put_object(Bucket="media", Key=f"{prefix.key}día 1.wav", Body=b"")
        with service.running(service.scheduler(event_queues=queue)):
            eventually(lambda: prefix.counts().succeeded)
            left = ("ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible")
            eventually(lambda: {attributes()[name] for name in left} == {"0"})
        assert prefix.written("día 1.wav.txt") == "500 Hz\n"
        assert other.counts().queued + other.counts().running + other.counts().succeeded == 0


@pytest.mark.lengthy
def test_an_announced_object_that_may_not_be_looked_at_fails_in_plain_sight(cluster):
    prefix = Prefix(cluster)
    wrong_keys = json.dumps({"media": {"access_key_id": "unknown", "secret_access_key": "secret"}})
    with (
        cluster.without(cluster.main_scheduler),
        cluster.running(cluster.scheduler(buckets=wrong_keys)),
        watching(prefix, listing_interval=0, output=None) as watch,
    ):
        cluster.client.post_events(watch.id, {"Records": [record(f"{prefix.key}a.wav")]})
        eventually(lambda: prefix.counts().failed, 15)
        (outcome,) = cluster.client.outcomes(watch.id)
    assert (outcome.uri, outcome.error.code) == (f"{prefix.source}a.wav", "input_forbidden")
