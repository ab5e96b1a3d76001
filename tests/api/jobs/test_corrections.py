"""Corrections through the API, with scripted engines."""

import io
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from omnispool.errors import OmnispoolError
from tests.support.cluster import eventually
from tests.support.media import RATE, tone, wav
from tests.support.prefixes import Prefix
from tests.support.scripted import script
from tests.support.scripted_text import doing
from tests.support.voices import ONE, TEXT, saying
from tests.support.web import web_server


def text_to(text, index=0):
    return {"segments": [{"index": index, "text": text}]}


def test_a_correction_is_in_every_download_and_search_and_the_first_version_stays(service):
    client, stranger = (service.client_of(f"owner-{uuid.uuid4()}") for _ in range(2))
    with web_server() as receiver:
        uri = service.put(f"corrected/{uuid.uuid4()}.wav", wav(tone(1)))
        job = client.wait(
            client.submit(uri, **script(say="A grey wail."), webhook_url=receiver.url).id
        )
        assert (job.result.version, client.result(job.id)) == (1, "A grey wail.\n")
        assert client.correct(job.id, 1, replacements={"wail": "whale"}).version == 2
        eventually(lambda: len(receiver.received) == 2)
    (told,) = [
        body for each in receiver.received if "version" in (body := json.loads(each.body))["data"]
    ]
    assert (told["type"], told["data"]["id"], told["data"]["version"]) == (
        "job.corrected",
        job.id,
        2,
    )
    assert "grey whale" in client.result(job.id, "srt")
    assert client.get(job.id).result.text == "A grey whale."
    assert client.result_file(job.id, "txt", version=1) == b"A grey wail.\n"
    assert [len(list(client.search(word))) for word in ("wail", "whale")] == [0, 1]
    eventually(lambda: service.read(job.result.artifacts["txt"]) == b"A grey whale.\n")
    assert client.correct(job.id, 2, replacements={"absent": "x"}).version == 2
    for attempt, code in [
        (lambda: client.correct(job.id, 1, **text_to("Late.")), "stale_version"),
        (lambda: stranger.correct(job.id, 2, **text_to("Mine.")), "not_found"),
        (lambda: client.result_file(job.id, version=3), "not_found"),
    ]:
        with pytest.raises(OmnispoolError) as refused:
            attempt()
        assert refused.value.code == code


def test_of_editors_who_save_at_once_exactly_one_succeeds(service, submit):
    job = service.client.wait(submit().id)

    def save(number):
        body = {"version": 1, **text_to(f"Editor {number}")}
        return service.http.patch(f"/v1/jobs/{job.id}/result", json=body).status_code

    with ThreadPoolExecutor(6) as editors:
        statuses = list(editors.map(save, range(6)))
    assert sorted(statuses) == [200] + [409] * 5
    assert service.client.get(job.id).result.text == f"Editor {statuses.index(200)}"


@pytest.mark.lengthy
def test_outputs_follow_a_correction_and_no_rerun_undoes_it(with_text_model):
    prefix, client = Prefix(with_text_model), with_text_model.client
    prefix.put({"a.wav": 440})
    echo = {"name": "echo", "prompt": "What?", "model": "scripted-text"}
    options = script(say="A grey wail.") | {"questions": [echo]}
    (job,) = client.jobs(ingestion=prefix.run(job=options, formats=["txt", "srt", "md"]).id)
    prefix.put({"out/a.wav.srt": b"My own subtitles"})
    answer = client.correct(job.id, 1, **text_to("A grey whale.")).answers["echo"]
    assert [warning.code for warning in answer.warnings] == ["outdated_answer"]
    eventually(lambda: client.events(job.id)[-1].type == "output_not_rewritten")
    assert [prefix.written(f"a.wav.{name}") for name in ("txt", "srt")] == [
        "A grey whale.\n",
        "My own subtitles",
    ]
    eventually(lambda: "A grey whale." in prefix.written("_answers.csv"))

    again = prefix.run(job=options | {"metadata": {"run": 2}}, formats=["txt"], include=["a.wav"])
    (copy,) = (client.get(each.id) for each in client.jobs(ingestion=again.id))
    assert "whale" in copy.result.answers["echo"].text and not copy.result.answers["echo"].warnings
    anew = prefix.run(job=script(say="Heard anew."), formats=["txt"], include=["a.wav"])
    assert (anew.counts.failed, prefix.written("a.wav.txt")) == (1, "A grey whale.\n")


@pytest.mark.lengthy
def test_what_is_typed_is_redacted_and_a_hidden_word_leaves_every_version_and_the_sound(
    with_text_model,
):
    cluster, client = with_text_model, with_text_model.client
    secret, fields = "Zanzibar", {"redact": ["number"], "redact_audio": True, "language": "en"}
    quote = {"name": "quote", "prompt": doing(say="It names zanzibar."), "model": "scripted-text"}
    uri = cluster.put(f"corrected/{uuid.uuid4()}.wav", wav(ONE))
    said = saying(TEXT.replace("garden", secret))
    job = client.wait(client.submit(uri, **said, **fields, questions=[quote]).id, 200)
    segments = job.result.segments
    index = next(n for n, each in enumerate(segments) if secret in each.text)
    (word,) = [each for each in segments[index].words if secret in each.word]

    def loudness_of_the_word():
        with av.open(io.BytesIO(b"".join(client.redacted_audio(job.id)))) as container:
            samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
        assert samples.any()
        return np.abs(samples[round(word.start * RATE) : round(word.end * RATE)]).max()

    misspelt = segments[index].text.replace(secret, "Sansibar")
    client.correct(job.id, 1, **text_to(misspelt, index))
    assert loudness_of_the_word() > 0
    hidden = client.correct(job.id, 2, **text_to(misspelt.replace("Sansibar", "[PLACE]"), index))
    assert [(each.kind, each.start) for each in hidden.redactions] == [("place", word.start)]
    assert loudness_of_the_word() == 0
    typed = client.correct(job.id, 3, **text_to("Call 415-555-0182 now.", index - 1))
    assert typed.segments[index - 1].text == "Call [NUMBER] now."
    for version in (1, 2, 3, 4):
        stored = client.result_file(job.id, "json", version).lower()
        assert b"[place]" in stored and b"zibar" not in stored and b"sibar" not in stored
    eventually(lambda: b"zibar" not in cluster.read(job.result.artifacts["json"]))
    eventually(lambda: len(cluster.own_keys(f"results/{job.id}/audio/")) == 1)
    assert not cluster.sql("SELECT FROM jobs WHERE spec::text LIKE '%555-0182%' AND is_ephemeral")
