"""What becomes of the unredacted sound of a job with `redact`."""

import pytest

from omnispool.storage.uris import audio_key
from tests.support.cluster import eventually
from tests.support.media import scale, tone, wav
from tests.support.scripted import script
from tests.support.stored_text import all_objects
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy

SOUND = wav(tone(1, 1200))
NUMBERS = {"redact": ["number"], "language": "en"}


def settled(cluster, job):
    """Returns the job once it has ended and the scheduler has removed what it is going to."""
    job = cluster.client.wait(job.id, 60)
    eventually(lambda: not cluster.sql("SELECT FROM cleanups WHERE due_at <= now()"))
    return job


def test_only_the_jobs_own_upload_goes_and_only_if_it_is_not_to_be_kept(service):
    client = service.client
    client.put_folder_file("to-redact", "a.wav", SOUND)
    shared = client.upload(SOUND).uri
    client.submit(shared, model="unhosted")
    cases = [
        (SOUND, {}, False),
        (client.upload(SOUND).uri, {}, False),
        (SOUND, {"keep_upload": True}, True),
        (client.upload(SOUND).uri, {"keep_upload": True}, True),
        (shared, {}, True),
        (client.list_folder("to-redact")[0] + "a.wav", {}, True),
        (service.put("to-redact/a.wav", SOUND), {}, True),
    ]
    for source, fields, stays in cases:
        job = settled(service, client.submit(source, **NUMBERS, **script(), **fields))
        assert job.result.text == "[NUMBER] Hz"
        assert bool(all_objects(service, job.inputs[0].uri)) == stays, job.inputs


def test_the_upload_outlasts_a_failure_so_that_the_job_can_be_retried(service, tmp_path):
    gate = tmp_path / "gate"
    fields = NUMBERS | script(refuse=[1200, str(gate)])
    job = settled(service, service.client.submit(SOUND, **fields))
    assert job.status == "failed"
    gate.touch()
    assert settled(service, service.client.retry(job.id)).status == "succeeded"
    assert all_objects(service, job.inputs[0].uri) == []


def test_a_failed_run_leaves_neither_its_download_nor_the_sound_that_it_made(service, tmp_path):
    gate, sound = tmp_path / "gate", wav(scale(20, first=5010)[0])
    fields = NUMBERS | script(each_tone=True, hold=[5200, str(gate)]) | {"model": "private"}
    with (
        web_server(lambda _: (200, {}, sound)) as server,
        service.running(service.worker("private", split="always", stretch_seconds=20)),
    ):
        job = service.client.submit(f"{server.url}/a.wav", **fields)
        eventually(lambda: service.own_keys(f"uploads/{job.id}/"))
        service.client.cancel(job.id)
    assert settled(service, job).status == "cancelled"
    assert service.own_keys(f"uploads/{job.id}/") == []

    job = service.client.submit(SOUND, model="unhosted", redact_audio=True, **NUMBERS)
    service.objects.put(audio_key(job.id, 1, "audio"), b"of an attempt that was lost", "audio/flac")
    settled(service, service.client.cancel(job.id))
    assert service.own_keys(f"results/{job.id}/") == []
