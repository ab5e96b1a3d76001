"""Jobs with `redact`. The scripted engine hears tones, and 1000 Hz has four digits."""

import io
import re

import av
import numpy as np
import pytest

from omnispool.errors import Refusal
from tests.support.cluster import eventually
from tests.support.media import RATE, scale, silence, wav
from tests.support.scripted import script
from tests.support.streams import events_of, text_in
from tests.support.voices import ONE, TEXT, saying

pytestmark = pytest.mark.lengthy

NUMBERS = {"redact": ["number"], "language": "en"}
_TEXT_AND_JOB_BY_TABLE = {
    "jobs": ("result", "id"),
    "steps": ("output", "job_id"),
    "pending_transcripts": ("transcript", "job_id"),
    "job_checkpoints": ("job_checkpoints", "job_id"),
    "job_segments": ("job_segments", "job_id"),
    "transcript_parts": ("transcript_parts", "job_id"),
}


def tables_that_say(cluster, word, *jobs):
    """In the rows of these jobs and their steps, since other tests' jobs hear such tones too."""
    query = "SELECT FROM {} WHERE CAST({} AS text) ~ :word AND {} = ANY(:ids)"
    values = {"word": rf"\m{word}\M", "ids": [job.id for job in jobs]}
    return [
        table
        for table, columns in _TEXT_AND_JOB_BY_TABLE.items()
        if cluster.sql(query.format(table, *columns), **values)
    ]


@pytest.mark.parametrize("split", ["never", "always"])
def test_nothing_is_streamed_early_or_kept_afterwards(with_text_model, tmp_path, split):
    cluster, gate = with_text_model, tmp_path / "gate"
    uri = cluster.put("hidden/tones.wav", wav(scale(20, first=5010)[0]))
    echo = [{"name": "echo", "prompt": "What?", "model": "scripted-text"}]
    fields = script(each_tone=True, hold=[5200, str(gate)]) | NUMBERS | {"questions": echo}
    with cluster.running(cluster.worker("private", split=split, stretch_seconds=20)):
        cancelled, job = (cluster.client.submit(uri, model="private", **fields) for _ in range(2))
        for each in (cancelled, job):
            eventually(lambda each=each: cluster.client.get(each.id).progress > 0.3)
        assert tables_that_say(cluster, "5010", job), "a worker's death would lose all the work"
        cluster.client.cancel(cancelled.id)
        events = events_of(cluster.http, job.id)
        first = next(events)
        gate.touch()
        assert text_in([first, *events]) == " ".join(["[NUMBER] Hz"] * 20)
    result = cluster.client.get(job.id).result
    assert [each.kind for each in result.redactions] == ["number"] * 20
    assert result.answers["echo"].text.count("[NUMBER] Hz") == 20
    assert text_in(events_of(cluster.http, cancelled.id)) == ""
    assert tables_that_say(cluster, "5010", cancelled, job) == []


def test_tokens_are_left_out_and_the_input_is_not_played(service, submit):
    job = submit(2000, segment_details=True, **NUMBERS)
    (segment,) = service.client.wait(job.id, 60).result.segments
    assert (segment.text, segment.details.tokens) == ("[NUMBER] Hz", [])
    assert service.http.get(f"/v1/jobs/{job.id}/audio").status_code == 404


@pytest.mark.parametrize(
    ("kind", "language", "refused", "failed"),
    [
        ("number", "haw", "numbers in Hawaiian", "`number` cannot be found in haw"),
        ("email", "ja", "emails in Japanese", "`email` cannot be found in ja"),
        ("name", "de", "names in German. It can in English", "bert-base-ner knows: en"),
    ],
)
def test_a_language_that_a_kind_cannot_handle_is_refused_or_else_fails_the_job(
    service, submit, kind, language, refused, failed
):
    with pytest.raises(Refusal, match=refused):
        submit(6020, redact=[kind], language=language)
    # While its model has no worker, nothing is known of the languages, so a job is accepted.
    job = submit(6020, redact=[kind], language=language, model="unhosted")
    spec = service.sql("SELECT spec::text FROM jobs WHERE id = :id", id=job.id)[0][0]
    moved = {"id": job.id, "spec": spec.replace('"unhosted"', '"scripted"')}
    service.sql("UPDATE jobs SET model = 'scripted', spec = :spec WHERE id = :id", **moved)
    service.sql("UPDATE steps SET model = 'scripted' WHERE job_id = :id", id=job.id)
    error = service.client.wait(job.id, 200).error
    assert (error.code, failed in error.message) == ("cannot_redact", True), error


def test_an_unknown_language_fails_the_job(service, submit):
    job = service.client.wait(submit(6020, redact=["number"]).id, 200)
    assert job.error.code == "cannot_redact"
    assert "does not say which language" in job.error.message
    assert tables_that_say(service, "6020", job) == []


def test_the_model_finds_names_and_places_with_capitals_or_without(service, submit):
    said = "Yesterday Marta Kowalski flew to Lisbon, so write to marta@example.org about Kowalski."
    fields = {"redact": ["name", "place", "email"], "language": "en"}
    for text in (said, said.lower()):
        job = service.client.wait(submit(steps={"say": text}, **fields).id, 200)
        assert job.result.text[1:] == (
            "esterday [NAME] flew to [PLACE], so write to [EMAIL] about [NAME]."
        )


def test_the_redacted_sound_is_silent_there_and_goes_with_its_job(service):
    sound = np.concatenate([silence(2), ONE])
    said = saying(re.sub("garden", "one-two-three-four", TEXT))
    uri = service.put("hidden/voice.wav", wav(sound))
    job = service.client.submit(uri, redact_audio=True, **NUMBERS, **said)
    result = service.client.wait(job.id, 200).result
    flac = b"".join(service.client.redacted_audio(job.id))
    assert flac == service.read(result.artifacts["audio"])
    with av.open(io.BytesIO(flac)) as copy:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in copy.decode()]) / 2**15
    (hidden,) = result.redactions
    start, end = round(hidden.start * RATE), round(hidden.end * RATE)
    assert sound[start:end].any()
    assert not samples[start:end].any()
    for kept in (slice(start - 2 * RATE), slice(end + 2 * RATE, None)):
        np.testing.assert_allclose(samples[kept], sound[kept], atol=1e-3)
    assert service.http_as(service.new_key("other")[0]).get(f"/v1/jobs/{job.id}/audio").is_error
    service.client.delete(job.id)
    assert service.own_keys(f"results/{job.id}/") == []


def test_redacted_sound_that_outgrows_its_room_fails_the_job(cluster, worker):
    uri = cluster.put("hidden/large.wav", wav(ONE))
    fields = {"model": "private", "redact_audio": True, **NUMBERS, **saying(TEXT)}
    with worker(worker_disk_bytes=100_000):
        job = cluster.client.wait(cluster.client.submit(uri, **fields).id, 200)
    assert (job.error.code, "WORKER_DISK_BYTES" in job.error.message) == ("file_too_large", True)
