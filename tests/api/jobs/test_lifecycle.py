import asyncio
import os

import pytest
from botocore.exceptions import ClientError

from omnispool.errors import OmnispoolError, PermanentFault, Refusal
from omnispool.ids import new_id
from omnispool.storage.objects import ObjectStore
from omnispool.storage.uris import S3Uri
from omnispool_scheduler.retention import expire, sweep_orphans
from omnispool_worker.pipeline.sources import open_source
from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.scripted import script


def started(submit, log, **fields):
    job = submit(steps={"sleep": 300, "log": str(log)}, **fields)
    eventually(log.exists)
    return job


def test_cancel_aborts_the_engines_request(service, submit, tmp_path):
    job = started(submit, log := tmp_path / "log")
    assert service.client.cancel(job.id).status == "cancelled"
    eventually(lambda: log.read_text() == "start\nabort\n")
    assert service.client.cancel(job.id).status == "cancelled", "repeating it is harmless"
    assert [event.type for event in service.client.events(job.id)] == [
        "queued",
        "started",
        "cancelled",
    ]


@pytest.mark.lengthy
def test_a_deadline_aborts_it_too_and_is_final(service, submit, tmp_path):
    job = service.client.wait(started(submit, log := tmp_path / "log", timeout=1.5).id, 60)
    assert (job.error.code, job.attempts) == ("timeout", 1)
    assert log.read_text() == "start\nabort\n"


@pytest.mark.lengthy
def test_a_transient_fault_is_retried_up_to_the_cap_and_retry_starts_a_new_run(
    service, submit, tmp_path
):
    job = service.client.wait(submit(steps={"fail_until": str(tmp_path / "mended")}).id, 60)
    assert (job.error.code, job.attempts) == ("engine_error", 5)
    events = service.client.events(job.id)
    pauses = [
        (b.at - a.at).total_seconds() for a, b in zip(events[2::2], events[3::2], strict=False)
    ]
    assert all(pause >= 0.1 * 2**index for index, pause in enumerate(pauses))
    (tmp_path / "mended").touch()
    assert service.client.retry(job.id).error is None
    job = service.client.wait(job.id, 60)
    assert (job.status, job.run, job.attempts) == ("succeeded", 2, 1)
    for action in (service.client.retry, service.client.cancel):
        with pytest.raises(Refusal) as caught:
            action(job.id)
        assert (caught.value.status, caught.value.code) == (409, "wrong_status")


def upload(service, tmp_path, **steps):
    (path := tmp_path / "a.wav").write_bytes(wav(tone(1)))
    return service.client.submit(path, **script(**steps))


def objects_of(service, job):
    return service.own_keys(f"uploads/{job.id}/") + service.own_keys(f"results/{job.id}/")


def test_delete_erases_the_row_and_the_objects_and_stops_the_work(service, tmp_path):
    done = service.client.wait(upload(service, tmp_path).id, 60)
    running = upload(service, tmp_path, sleep=300, log=str(log := tmp_path / "log"))
    eventually(log.exists)
    assert len(objects_of(service, done)) == 3
    for job in (done, running):
        service.client.delete(job.id)
        assert service.http.get(f"/v1/jobs/{job.id}").status_code == 404
        assert objects_of(service, job) == []
    eventually(lambda: "abort" in log.read_text())


def test_retention_takes_uploads_then_jobs_and_spares_the_young(service, tmp_path):
    old, older, young = (service.client.wait(upload(service, tmp_path).id, 60) for _ in range(3))
    stopped = service.client.cancel(upload(service, tmp_path, sleep=300).id)
    for job, days in ((old, 10), (older, 40), (stopped, 10)):
        service.sql(
            "UPDATE jobs SET finished_at = now() - :d * interval '1 day' WHERE id = :id",
            d=days,
            id=job.id,
        )
    retention = {"upload_retention_days": 7, "job_retention_days": 30}
    expire(service.database, service.objects, service.settings.model_copy(update=retention))
    eventually(lambda: [len(objects_of(service, job)) for job in (young, old, older)] == [3, 2, 0])
    assert [service.http.get(f"/v1/jobs/{job.id}").status_code for job in (old, older)] == [
        200,
        404,
    ]
    assert (
        "retention" in service.http.post(f"/v1/jobs/{stopped.id}/retry").json()["error"]["message"]
    )


def test_only_old_orphans_are_swept(service, tmp_path):
    job = service.client.wait(upload(service, tmp_path).id, 60)
    orphans = [f"uploads/{new_id('job')}/0", f"results/{job.id}/0/result.txt"]
    for key in [*orphans, "results/not-ours.txt"]:
        service.objects.put(key, b"x", "text/plain")
    service.objects.start_multipart(orphans[0])

    def left_after_sweep(days):
        settings = service.settings.model_copy(update={"orphan_retention_days": days})
        sweep_orphans(service.database, service.objects, settings)
        return set(orphans) & set(service.own_keys("")), len(
            list(service.objects.open_multiparts("uploads/"))
        )

    assert left_after_sweep(1) == (set(orphans), 1)
    assert left_after_sweep(-1) == (set(), 0)
    assert (len(objects_of(service, job)), service.own_keys("results/not")) == (
        3,
        ["results/not-ours.txt"],
    )


def test_a_large_object_is_read_by_range_from_one_version_and_within_its_limit(cluster):
    content = os.urandom(9_000_000)
    uri = cluster.put("large", content)

    async def read(change=lambda: None, **limits):
        async with open_source(
            uri, cluster.objects, cluster.settings.model_copy(update=limits)
        ) as source:
            change()
            return await source.read(8_000_000, 10)

    assert asyncio.run(read()) == content[8_000_000:8_000_010]
    for options, code in (
        ({"max_object_bytes": 5_000_000}, "file_too_large"),
        ({"change": lambda: cluster.put("large", content[::-1])}, "input_changed"),
    ):
        with pytest.raises(OmnispoolError) as caught:
            asyncio.run(read(**options))
        assert caught.value.code == code


def test_an_archived_object_fails_by_name(cluster):
    # SeaweedFS has no archive tier, so this one reply is made up.
    def archived(params, **_):
        if params["Bucket"] == "media":
            raise ClientError({"Error": {"Code": "InvalidObjectState"}}, "GetObject")

    objects = ObjectStore(cluster.settings)
    objects._s3.meta.events.register("provide-client-params.s3.GetObject", archived)
    with pytest.raises(PermanentFault, match="is archived"):
        objects.read(S3Uri("media", "cold.wav"), 0, 1)


@pytest.mark.lengthy
def test_an_upload_is_refused_at_the_limit_with_or_without_a_declared_length(cluster):
    api, url = cluster.another_api(max_upload_bytes="9MB")
    with cluster.running(api):
        http = cluster.http_as(cluster.key, url)
        request = http.build_request("POST", "/v1/jobs", files={"file": bytes(12_000_000)})
        headers = {"Content-Type": request.headers["Content-Type"]}
        for content in (request.read(), iter([request.read()])):
            reply = http.post("/v1/jobs", content=content, headers=headers)
            assert (reply.status_code, reply.json()["error"]["code"]) == (413, "file_too_large")
    assert list(cluster.objects.open_multiparts("uploads/")) == []
