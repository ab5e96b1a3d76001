"""The official `openai` package, with nothing changed but its base URL and key."""

import json
import uuid
from functools import partial
from typing import get_args

import numpy as np
import openai
import pytest
import srt
import webvtt
from openai.types import AudioModel
from openai.types.audio import (
    Transcription,
    TranscriptionDiarized,
    TranscriptionVerbose,
    Translation,
    TranslationVerbose,
)

from omnispool.openai.transcriptions import read_transcription
from omnispool_worker.samples import SENTENCES
from tests.support.media import SAMPLE, silence, speech, wav
from tests.support.scripted_text import doing
from tests.support.voices import CHANGE, TEXT, dialogue

SAY = json.dumps({"say": "Hello there."})  # the scripted engine's script travels as the prompt

SAID_BY_EACH = [(speaker, text) for speaker in "AB" for text in SENTENCES.values()]


@pytest.fixture
def account(service):
    key, _ = service.new_key(str(uuid.uuid4()))
    client = openai.OpenAI(base_url=f"{service.url}/v1", api_key=key)
    return client, lambda: service.http_as(key).get("/v1/jobs").json()["data"]


@pytest.mark.parametrize(
    ("kind", "plain", "verbose"),
    [
        ("transcriptions", Transcription, TranscriptionVerbose),
        ("translations", Translation, TranslationVerbose),
    ],
)
def test_each_format(account, kind, plain, verbose):
    client, jobs = account

    def create(**options):
        return getattr(client.audio, kind).create(
            file=SAMPLE, model="whisper-1", prompt=SAY, **options
        )

    assert plain.model_validate(create().to_dict()).text == "Hello there."
    assert create(response_format="text") == "Hello there.\n"
    assert next(srt.parse(create(response_format="srt"))).content == "Hello there."
    assert webvtt.from_string(create(response_format="vtt"))[0].text == "Hello there."
    reply = verbose.model_validate(
        create(response_format="verbose_json", temperature=0.2).to_dict()
    )
    (segment,) = reply.segments
    assert (segment.text, segment.avg_logprob, segment.temperature) == (" Hello there.", -0.25, 0.2)
    assert 0 < segment.no_speech_prob < 0.5
    assert segment.end == pytest.approx(reply.duration, abs=0.5)
    assert {(job["task"][:6], job["model"], job["hint"]) for job in jobs()} == {
        (kind[:6], "scripted", SAY)
    }


@pytest.mark.lengthy
def test_word_times_and_speakers_follow_the_packages_types(account):
    client, _ = account
    create = partial(
        client.audio.transcriptions.create,
        file=("talk.wav", dialogue()),
        prompt=json.dumps({"say": f"{TEXT} {TEXT}"}),
    )
    timed = create(
        model="whisper-1",
        response_format="verbose_json",
        timestamp_granularities=["word", "segment"],
    )
    words = TranscriptionVerbose.model_validate(timed.to_dict()).words
    assert [word.word for word in words] == TEXT.split() * 2
    assert words[13].end < CHANGE < words[14].start
    diarized = create(
        model="gpt-4o-transcribe-diarize", response_format="diarized_json", chunking_strategy="auto"
    )
    diarized = TranscriptionDiarized.model_validate(diarized.to_dict())
    assert [(s.speaker, s.text) for s in diarized.segments] == SAID_BY_EACH
    assert diarized.text == f"{TEXT} {TEXT}"


@pytest.mark.parametrize(
    "option",
    [
        {"timestamp_granularities": ["word"]},
        {"include": ["logprobs"]},
        {"timestamp_granularities": ["letter"]},
        {"chunking_strategy": {"type": "server_vad"}},
        {"known_speaker_names": ["agent"]},
    ],
    ids=str,
)
def test_an_option_that_we_lack_is_refused_by_name(account, option):
    client, jobs = account
    with pytest.raises(openai.BadRequestError) as caught:
        client.audio.transcriptions.create(file=SAMPLE, model="whisper-1", **option)
    assert (caught.value.code, [caught.value.param], jobs()) == (
        "unsupported_option",
        list(option),
        [],
    )


@pytest.mark.lengthy
def test_a_retry_rejoins_its_job(account):
    client, jobs = account
    impatient = client.with_options(
        timeout=1, max_retries=10
    ).audio.transcriptions.with_raw_response
    reply = impatient.create(
        file=SAMPLE, model="whisper-1", prompt=json.dumps({"sleep": 1.5, "say": "Done"})
    )
    assert (reply.parse().text, reply.retries_taken > 0) == ("Done", True)
    assert [job["id"] for job in jobs()] == [reply.request_id]


@pytest.mark.lengthy
def test_a_failed_job_is_an_error_that_the_client_does_not_repeat(account):
    client, jobs = account
    with pytest.raises(openai.BadRequestError, match="not audio"):
        client.audio.transcriptions.create(file=b"junk", model="whisper-1")
    with pytest.raises(openai.InternalServerError):
        client.audio.transcriptions.create(file=SAMPLE, model="whisper-1", prompt='{"raise": "x"}')
    assert [job["run"] for job in jobs()] == [1, 1]
    assert "scripted" in [model.id for model in client.models.list()]


def test_streamed_deltas_add_up_to_the_text(account):
    client, _ = account
    recording = ("talk.wav", wav(np.concatenate([speech(), silence(1)] * 3)))
    create = partial(client.audio.transcriptions.create, model="whisper-1", stream=True)
    *deltas, done = create(file=recording, prompt=SAY)
    assert {delta.type for delta in deltas} == {"transcript.text.delta"}
    assert done.type == "transcript.text.done"
    assert "".join(delta.delta for delta in deltas) == done.text
    assert done.text == " ".join(["Hello there."] * len(deltas))
    assert len(deltas) > 1
    with pytest.raises(openai.BadRequestError, match="`stream` needs one of the formats"):
        create(file=recording, response_format="srt")
    with pytest.raises(openai.APIError, match="not a recording"):
        list(create(file=("notes.mp3", b"no sound here")))


@pytest.mark.lengthy
def test_a_diarized_stream_ends_with_each_speakers_segments(account):
    client, _ = account
    events = client.audio.transcriptions.create(
        file=("talk.wav", dialogue()),
        model="whisper-1",
        prompt=json.dumps({"say": f"{TEXT} {TEXT}"}),
        response_format="diarized_json",
        stream=True,
    )
    segments = [event for event in events if event.type == "transcript.text.segment"]
    assert [(segment.speaker, segment.text) for segment in segments] == SAID_BY_EACH


@pytest.mark.parametrize("name", get_args(AudioModel))
def test_each_of_openais_names_means_the_default_model(service, theirs, name):
    assert read_transcription({"model": name}, "transcribe").options.model is None
    assert theirs.models.retrieve(name).family == "whisper"


def test_models_fit_the_packages_type_and_can_be_retrieved(theirs):
    listed = {model.id: model for model in theirs.models.list()}
    assert theirs.models.retrieve("scripted").created == listed["scripted"].created > 0
    assert theirs.models.retrieve("whisper-base").owned_by == "openai"
    with pytest.raises(openai.NotFoundError):
        theirs.models.retrieve("whisper-bass")


@pytest.mark.lengthy
def test_our_own_options_pass_through_extra_body(with_text_model, theirs):
    questions = [
        {"name": name, "prompt": doing(say=f"About {name}"), "model": "scripted-text"}
        for name in "ab"
    ]
    ours = {"replacements": {"there": "you all"}, "metadata": {"a b": "c"}, "questions": questions}
    ours |= {"priority": "high", "voice_detection": False, "end": 2.5, "redact": ["number"]}
    ours |= {"language": "en"}
    create = partial(theirs.audio.transcriptions.create, file=SAMPLE, model="whisper-1", prompt=SAY)
    reply = create(extra_body=ours)
    assert reply.text == "Hello you all."
    assert [answer["text"] for answer in reply.answers.values()] == ["About a", "About b"]
    job = theirs.ours.get(reply._request_id)
    assert job.model_dump(include=set(ours), exclude_none=True) == ours

    questions[0]["json_schema"] = {"type": "string", "maxLength": 20}
    with pytest.raises(openai.BadRequestError, match=r"json\.dumps"):
        create(extra_body={"questions": questions})
    as_json = create(extra_body={"questions": json.dumps(questions[1:])})
    assert list(as_json.answers) == ["b"]
