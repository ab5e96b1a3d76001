"""Rows of S3 Batch Operations that name a version of their object."""

import uuid

import pytest

from tests.support.media import tone, wav
from tests.support.prefixes import Prefix

pytestmark = pytest.mark.lengthy


@pytest.fixture(scope="module")
def versioned(service):
    """The name of a bucket with versions, which the scheduler may read meanwhile."""
    bucket = f"versions-{uuid.uuid4().hex[:8]}"
    service.s3.create_bucket(Bucket=bucket)
    service.s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    scheduler = service.scheduler(allowed_sources=f"s3://media/,s3://{bucket}/")
    with service.without(service.main_scheduler), service.running(scheduler):
        yield bucket


def put(service, bucket, key, content):
    return service.s3.put_object(Bucket=bucket, Key=key, Body=content)


def run(service, bucket, rows):
    prefix = Prefix(service)
    prefix.put({"list.csv": "".join(f"{bucket},{row}\n" for row in rows).encode()})
    return prefix.run(manifest=f"{prefix.source}list.csv", output=None)


def results(service, ingestion):
    outcomes = sorted(service.client.outcomes(ingestion.id), key=lambda outcome: outcome.line)
    return [outcome.error.code if outcome.error else outcome.text for outcome in outcomes]


def test_a_row_runs_only_if_its_version_is_the_current_one(service, versioned):
    old, new = (put(service, versioned, "a.wav", wav(tone(1, hertz))) for hertz in (300, 400))
    for key in "bcd":
        other = put(service, versioned, f"{key}.wav", wav(tone(1, 500)))
    rows = [f"a.wav,{old['VersionId']}", f"a.wav,{new['VersionId']}", "b.wav,", "c.wav,null"]
    etag = other["ETag"].strip('"')
    ingestion = run(service, versioned, [*rows, f"d.wav,{etag}"])
    assert results(service, ingestion) == ["input_changed", "400 Hz", *["500 Hz"] * 3]
    assert old["VersionId"] in next(service.client.outcomes(ingestion.id)).error.message
    # The version is no part of the work, so a row without one finds that done.
    assert run(service, versioned, ["a.wav"]).skipped_because == {"done_already": 1}


def test_a_retry_still_holds_a_row_to_its_version(service, versioned):
    broken = put(service, versioned, "e.wav", b"junk")
    ingestion = run(service, versioned, [f"e.wav,{broken['VersionId']}"])
    assert results(service, ingestion) == ["not_media"]
    put(service, versioned, "e.wav", wav(tone(1, 300)))
    service.client.retry_ingestion(ingestion.id)
    assert results(service, service.client.wait_for_ingestion(ingestion.id, 60)) == [
        "input_changed"
    ]
