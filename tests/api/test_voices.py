"""Known voices, with the real helper models and a scripted engine."""

import uuid

import numpy as np
import pytest

from omnispool import Client
from omnispool.errors import OmnispoolError
from tests.support.cluster import eventually
from tests.support.media import silence, wav
from tests.support.voices import ONE, OTHER, TEXT, call, dialogue, saying

pytestmark = pytest.mark.lengthy


@pytest.fixture
def owner():
    return f"owner-{uuid.uuid4()}"


@pytest.fixture
def client(service, owner):
    return service.client_of(owner)


def run(client, sound=None, **fields):
    job = client.submit(sound or dialogue(), **saying(f"{TEXT} {TEXT}"), **fields)
    return client.wait(job.id, 200)


def names_in(job):
    return [speaker.name for speaker in job.result.speakers]


def test_a_known_voice_is_named_only_when_asked_and_only_for_its_owner(service, client, owner):
    first, more = (client.enrol("Ada", wav(ONE)) for _ in range(2))
    assert (more.id, more.seconds) == (first.id, pytest.approx(2 * first.seconds))
    assert list(client.jobs()) == []  # nor is the sound kept
    job = run(client, identify=True)
    assert names_in(job) == ["Ada", "B"] and job.result.text.startswith("[Ada] ")
    assert job.result.speakers[0].words_per_minute > 100
    assert names_in(run(client, speakers=True)) == ["A", "B"]
    other = service.client_of(f"other-{owner}")
    assert (names_in(run(other, identify=True)), other.voices()) == (["A", "B"], [])
    with pytest.raises(OmnispoolError, match="no voice"):
        other.delete_voice(first.id)
    with pytest.raises(OmnispoolError, match="may not `identify`"):
        run(
            Client(service.url, service.new_key(owner, scope="upload", sources=None)[0]),
            identify=True,
        )
    service.client.delete_owner(owner)
    eventually(lambda: not service.sql("SELECT FROM voices WHERE owner = :owner", owner=owner))


@pytest.mark.parametrize(("sound", "fields"), [(dialogue, {}), (call, {"channels": "split"})])
def test_a_voice_is_taken_from_a_speaker_of_a_job(client, sound, fields):
    client.enrol_speaker("A", run(client, sound(), speakers=True, **fields).id, "B")
    client.enrol("Ada", wav(ONE))
    assert names_in(run(client, identify=["A"])) == ["C", "A"]


def test_a_voice_of_another_model_is_warned_of_and_not_compared(service, client, owner):
    client.enrol("Ada", wav(ONE))
    change = "voiceprint = jsonb_set(voiceprint::jsonb, '{model}', '\"other\"')::json"
    service.sql(f"UPDATE voices SET {change} WHERE owner = :owner", owner=owner)
    job = run(client, identify=True)
    assert (names_in(job), job.result.warnings[-1].code) == (["A", "B"], "voice_not_compared")


def test_what_cannot_be_enrolled_or_identified_is_refused_with_its_cause(client):
    for sound, cause in [
        (wav(silence(5)), "less than 3 s"),
        (wav(np.concatenate([ONE, OTHER])), "several voices"),
        (b"no sound at all", "not a recording"),
    ]:
        with pytest.raises(OmnispoolError, match=cause):
            client.enrol("Ada", sound)
    with pytest.raises(OmnispoolError, match="No voice is called 'Ada'"):
        run(client, identify=["Ada"])
    assert (client.voices(), list(client.jobs())) == ([], [])


def test_a_script_has_speakers_and_streams_only_its_own_words(client):
    script = f"{TEXT.upper()}\n\n{TEXT}"
    job = client.submit(dialogue(), **saying(f"{TEXT} {TEXT}"), script=script, speakers=True)
    assert " ".join(segment.text for segment in client.stream(job.id)) == f"{TEXT.upper()} {TEXT}"
    assert client.result(job.id) == f"[A] {TEXT.upper()}\n\n[B] {TEXT}\n"
