"""Speech in a language that a job's model lacks, on two workers with scripted engines."""

import uuid
from datetime import date

import numpy as np
import pytest

from omnispool import Client
from omnispool.store import statistics
from omnispool.store.usage import read_usage
from tests.support.cluster import eventually
from tests.support.media import scale, wav
from tests.support.scripted import script
from tests.support.scripted_languages import JAPANESE_HERTZ
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy

FEW, ALL = "few-languages", "all-languages"
BOTH = f"{FEW},{ALL}"
# Six tones fill a window. A recording of more than 240 s is split.
ENGLISH, JAPANESE, MORE_ENGLISH = scale(24), scale(6, JAPANESE_HERTZ), scale(6, 2000)
MIXED = (ENGLISH, JAPANESE, MORE_ENGLISH)
LONG_MIXED = (scale(48), scale(24, JAPANESE_HERTZ))
SPLITTING = {"split": "always", "stretch_seconds": 120}


def worker(cluster, model, models=BOTH):
    return cluster.worker(model, "tests.support.scripted_languages", models=models, **SPLITTING)


@pytest.fixture(scope="module")
def deployment(cluster):
    api, url = cluster.another_api(models=BOTH)
    workers = {model: worker(cluster, model) for model in (FEW, ALL)}
    with cluster.running(api, *workers.values()):
        yield url, workers


@pytest.fixture
def owner():
    return f"owner-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def client(cluster, deployment, owner):
    with Client(deployment[0], cluster.new_key(owner)[0]) as client:
        yield client


@pytest.fixture
def start(cluster, client, tmp_path):
    def start(*parts, steps=None, **fields):
        sound = np.concatenate([sound for sound, _ in parts])
        uri = cluster.put(f"languages/{uuid.uuid4()}.wav", wav(sound))
        steps = script(each_tone=True, log=str(tmp_path / "log"), **steps or {})
        return client.submit(uri, **steps | fields)

    return start


def text_of(*parts):
    return " ".join(text for _, text in parts)


def is_japanese(segment):
    return max(map(int, segment.text.split()[::2])) >= JAPANESE_HERTZ


def moves(client, job):
    return [event for event in client.events(job.id) if event.type.endswith("requeued")]


def used(cluster, owner):
    rows = read_usage(cluster.database, owner, date.min, date.max)
    return {row.model: row.jobs for row in rows if row.jobs}


def check_each_language_had_its_model(result):
    assert {(is_japanese(each), each.model, each.language) for each in result.segments} == {
        (False, FEW, "en"),
        (True, ALL, "ja"),
    }
    assert (result.model, result.revision) == (FEW, f"of {FEW}")
    assert "other_language" not in [warning.code for warning in result.warnings]


def test_speech_that_the_first_model_knows_stays_with_it(client, start):
    job = client.wait(start(MORE_ENGLISH).id, 60)
    assert (job.model, job.model_was_named, job.result.model) == (FEW, False, FEW)
    assert [segment.model for segment in job.result.segments] == [None]
    assert moves(client, job) == []


def test_a_clip_in_another_language_becomes_the_other_models_job(cluster, client, start, owner):
    job = start(scale(2, JAPANESE_HERTZ))
    assert job.model == FEW
    job = client.wait(job.id, 60)
    assert (job.result.text, job.attempts) == ("3000 Hz 3010 Hz", 1)
    assert (job.model, job.result.model, job.result.revision) == (ALL, ALL, f"of {ALL}")
    assert [segment.model for segment in job.result.segments] == [None]
    (move,) = moves(client, job)
    assert move.error.message == f"The speech in Japanese goes to {ALL}."
    assert [listed.id for listed in client.jobs(model=ALL)] == [job.id]
    assert used(cluster, owner) == {ALL: 1}


def test_only_the_windows_in_the_other_language_are_done_again(
    cluster, client, start, owner, tmp_path
):
    job = start(*MIXED)
    streamed = list(client.stream(job.id))  # it would raise if text were withdrawn
    job = client.get(job.id)
    segments = job.result.segments
    assert job.result.text == text_of(*MIXED) == " ".join(each.text for each in streamed)
    check_each_language_had_its_model(job.result)
    requests = (tmp_path / "log").read_text().count("start")
    assert requests == len(segments) + sum(map(is_japanese, segments))
    assert (job.model, job.attempts, used(cluster, owner)) == (FEW, 1, {FEW: 1})


def test_a_recording_that_opens_in_another_language_moves_before_its_end(client, start, tmp_path):
    recording, gate = scale(36, JAPANESE_HERTZ), tmp_path / "gate"
    job = start(recording, steps={"hold": [JAPANESE_HERTZ + 350, str(gate)]})
    eventually(lambda: moves(client, job))
    gate.touch()
    result = client.wait(job.id, 60).result
    assert (result.text, result.model) == (text_of(recording), ALL)


def test_stretches_move_by_themselves_and_the_join_names_the_main_model(client, start):
    job = start(*LONG_MIXED)
    streamed = list(client.stream(job.id))
    result = client.get(job.id).result
    assert result.text == text_of(*LONG_MIXED) == " ".join(each.text for each in streamed)
    check_each_language_had_its_model(result)
    assert {event.type for event in moves(client, job)} == {"step_requeued"}


@pytest.mark.parametrize("parts", [MIXED, LONG_MIXED], ids=["whole", "split"])
def test_a_moved_step_waits_for_its_model_and_survives_a_cancel_and_a_retry(
    cluster, deployment, client, start, parts
):
    def waiting():
        query = "SELECT DISTINCT model, status FROM steps WHERE job_id = :id AND output IS NULL"
        return cluster.sql(query, id=job.id) == [(ALL, "queued")]

    with cluster.frozen(deployment[1][ALL]):
        job = start(*parts)
        eventually(waiting)
        backlog = statistics.backlogs(cluster.database)[ALL]
        assert backlog.queued + backlog.queued_steps > 0
        assert client.get(job.id).progress < 0.7
        client.cancel(job.id)
        client.retry(job.id)
        eventually(waiting)
    job = client.wait(job.id, 60)
    assert job.result.text == text_of(*parts)
    check_each_language_had_its_model(job.result)
    assert {event.run for event in moves(client, job)} == {1}


def test_questions_follow_a_move(with_text_model, client, start, owner):
    question = {"name": "what", "prompt": doing(say="Tones."), "model": "scripted-text"}
    job = client.wait(start(JAPANESE, questions=[question]).id, 60)
    assert (job.model, job.result.model, job.result.answers["what"].text) == (ALL, ALL, "Tones.")
    assert used(with_text_model, owner) == {ALL: 1}


def test_a_named_model_keeps_its_job_and_fails_only_if_it_wrote_nothing(client, start):
    jobs = [start(*parts, model=FEW) for parts in ([JAPANESE], LONG_MIXED)]
    failed, partial = (client.wait(job.id, 60) for job in jobs)
    assert failed.error.code == "unknown_language"
    assert "Japanese" in failed.error.message
    assert failed.error.message.endswith(f"a deployed one that can do this job: {ALL}.")
    assert partial.result.text.startswith("1000 Hz")
    assert not any(map(is_japanese, partial.result.segments))
    assert "other_language" in [warning.code for warning in partial.result.warnings]


@pytest.mark.slow
def test_a_job_that_no_model_could_do_succeeds_in_a_retry_once_one_is_deployed(
    cluster, deployment, client, start
):
    recording = scale(60, JAPANESE_HERTZ)
    with cluster.frozen(deployment[1][FEW]), cluster.running(worker(cluster, FEW, models=FEW)):
        job = client.wait(start(recording).id, 60)
    assert job.error.code == "unknown_language"
    assert "No deployed model can do this job" in job.error.message
    assert "split" in [event.type for event in client.events(job.id)]
    client.retry(job.id)
    result = client.wait(job.id, 60).result
    assert (result.text, result.model) == (text_of(recording), ALL)
