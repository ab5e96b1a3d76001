"""Chats through the official `openai` package. The scripted text model echoes its prompt."""

import base64

import openai
import pytest
from pydantic import BaseModel

from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy

SOUND = wav(tone(1))


def user(content):
    return {"role": "user", "content": content}


@pytest.fixture
def chat(with_text_model, theirs):
    def chat(*messages, **options):
        options = {"model": "scripted-text"} | options
        return theirs.chat.completions.create(messages=list(messages), **options)

    return chat


def test_every_turn_reaches_the_model_in_order(chat, theirs):
    reply = chat(
        {"role": "developer", "content": "Be brief."},
        user([{"type": "text", "text": "One"}, {"type": "text", "text": "two"}]),
        {"role": "assistant", "content": "Three <|end|>"},
        user("Four"),
        top_p=0.5,
        n=1,
        user="someone",
        metadata={"ticket": "7"},
        extra_body={"priority": "high"},
    )
    (choice,) = reply.choices
    assert (
        choice.message.content == "Be brief.<|end|>One\ntwo<|end|>Three < |end|><|end|>Four<|end|>"
    )
    assert choice.finish_reason == "stop"
    assert reply.usage.total_tokens == 2 * len(choice.message.content)
    job = theirs.ours.get(reply._request_id)
    assert (job.task, job.inputs, job.priority, job.top_p) == ("ask", [], "high", 0.5)
    assert job.metadata == {"ticket": "7"}


def test_the_dashboard_shows_a_chat_that_has_no_file(chat, page):
    job_id = chat(user(doing(say="Quite so.")))._request_id
    assert page.goto("/dashboard/jobs").ok
    assert page.goto(f"/dashboard/jobs/{job_id}").ok
    assert page.get_by_text("Quite so.", exact=True).is_visible()


def test_a_response_format_is_the_jobs_schema(with_text_model, theirs, chat):
    class Caller(BaseModel):
        name: str

    messages = [user(doing(say={"name": "Zoë"}))]
    parse = theirs.chat.completions.parse
    reply = parse(model="scripted-text", messages=messages, response_format=Caller)
    assert reply.choices[0].message.parsed == Caller(name="Zoë")
    with pytest.raises(openai.BadRequestError, match="not of type 'object'"):
        chat(user(doing(say="[1]")), response_format={"type": "json_object"})


def test_any_json_object_is_asked_for_without_a_schema_to_copy(chat, tmp_path):
    chat(user(doing(say={}, log=str(tmp_path / "log"))), response_format={"type": "json_object"})
    assert (tmp_path / "log").read_text().endswith('Answer with a JSON object.<|end|>"\n')


def test_a_stream_adds_up_to_the_answer_and_can_end_with_usage(with_text_model, theirs):
    request = {"model": "scripted-text", "messages": [user(doing(say="Hello there."))]}
    with theirs.chat.completions.stream(
        **request, stream_options={"include_usage": True}
    ) as stream:
        final = stream.get_final_completion()
    assert final.choices[0].message.content == "Hello there."
    assert (final.choices[0].finish_reason, final.usage.completion_tokens) == ("stop", 12)


def test_choices_are_sampled_apart_and_the_prompt_counts_once(chat, theirs):
    prompt = doing(say="No. <seed>")
    reply = chat(user(prompt), n=2, seed=7, logprobs=True, top_logprobs=2)
    assert [choice.message.content for choice in reply.choices] == ["No. 7", "No. 8"]
    first = reply.choices[1].logprobs.content[0]
    assert (first.token, first.logprob, first.bytes) == ("N", -0.5, [78])
    assert [(each.token, each.logprob) for each in first.top_logprobs] == [("N", -0.5), ("O", -1.5)]
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(prompt) + 7, 10)
    result = theirs.ours.get(reply._request_id).result
    assert (result.text, len(result.choices), result.usage.engine_requests) == ("No. 7", 2, 2)


def test_only_deployed_models_are_listed_and_another_is_refused_at_once(chat, theirs):
    eventually(lambda: theirs.models.retrieve("scripted-text").workers)
    listed = {model.id for model in theirs.models.list()}
    assert {"scripted", "scripted-text", "scripted-adapter"} <= listed
    assert "qwen3-8b" not in listed
    assert not next(each for each in theirs.ours.models(all=True) if each.id == "qwen3-8b").deployed
    with pytest.raises(openai.BadRequestError, match=r"not deployed.*scripted-text"):
        chat(user("Hi"), model="qwen3-8b")
    with pytest.raises(openai.BadRequestError, match="not deployed"):
        theirs.audio.transcriptions.create(model="whisper-large-v3", file=("a.wav", SOUND))
    assert list(theirs.ours.jobs()) == []


def test_an_adapter_is_a_model_of_its_own_on_its_base_models_worker(cluster, chat, theirs):
    reply = chat(user(doing(say_adapter=True)), model="scripted-adapter")
    assert reply.model == reply.choices[0].message.content == "scripted-adapter"
    assert chat(user(doing(say_adapter=True))).choices[0].message.content == "None"
    question = {"name": "q", "prompt": doing(say_adapter=True), "model": "scripted-adapter"}
    job = theirs.ours.submit(SOUND, voice_detection=False, questions=[question])
    answer = theirs.ours.wait(job.id).result.answers["q"]
    assert answer.model == answer.text == "scripted-adapter"
    assert {row.model: row.jobs for row in theirs.ours.usage()}["scripted-adapter"] >= 1


def test_a_failure_is_raised_from_a_stream_too(chat):
    with pytest.raises(openai.BadRequestError, match="Shorten them"):
        chat(user("x" * 5000))
    with pytest.raises(openai.APIError, match="Shorten them"):
        list(chat(user("x" * 5000), stream=True))


def test_the_same_chat_is_a_new_job_but_the_packages_retry_is_not(chat):
    first, second = (chat(user("Again"))._request_id for _ in range(2))
    retry = chat(user("Again"), extra_headers={"x-stainless-retry-count": "1"})._request_id
    assert first != second == retry


def test_a_retry_whose_first_try_never_came_gets_no_old_answer(cluster, chat):
    old = chat(user("Again"))._request_id
    cluster.sql("UPDATE jobs SET finished_at = now() - interval '1 h' WHERE id = :id", id=old)
    assert chat(user("Again"), extra_headers={"x-stainless-retry-count": "1"})._request_id != old


def test_sound_comes_inline_or_by_url_and_is_erased_with_its_job(cluster, theirs):
    data = base64.b64encode(SOUND).decode()
    long_data = base64.b64encode(wav(tone(29))).decode()
    assert len(long_data) > cluster.settings.max_body_bytes
    messages = [
        user([{"type": "input_audio", "input_audio": {"data": long_data, "format": "wav"}}]),
        {"role": "assistant", "content": "A tone."},
        user(
            [
                {"type": "audio_url", "audio_url": {"url": f"data:audio/wav;base64,{data}"}},
                {"type": "audio_url", "audio_url": {"url": cluster.put("chat.wav", SOUND)}},
                {"type": "text", "text": "«Three tones.»"},
            ]
        ),
    ]
    with cluster.running(cluster.worker("scripted-chat", "tests.support.scripted_chat")):
        reply = theirs.chat.completions.create(model="scripted-chat", messages=messages)
    assert reply.choices[0].message.content == "Three tones."
    job = theirs.ours.get(reply._request_id)
    assert [each.duration for each in job.result.inputs] == [29, 1, 1]
    assert len(cluster.own_keys(f"uploads/{job.id}/")) == 2
    theirs.ours.delete(job.id)
    assert cluster.own_keys(f"uploads/{job.id}/") == []


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"n": 17}, "n"),
        ({"n": 3, "extra_body": {"beams": 2}}, "n"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logprobs": True, "top_logprobs": 20, "max_tokens": 20_000}, "logprobs"),
        ({"response_format": {"type": "json_object"}, "extra_body": {"beams": 2}}, "beams"),
        (
            {"tools": [{"type": "function", "function": {"name": "f"}}], "tool_choice": "required"},
            "tool_choice",
        ),
        ({"extra_body": {"min_p": 0.1}}, "min_p"),
        ({"model": "gpt-4o"}, "model"),
        ({"model": "scripted"}, "task"),
        ({"messages": [user("Hi"), {"role": "assistant", "content": "Yes"}]}, "messages"),
        ({"messages": [{"role": "tool", "content": "7", "tool_call_id": "a"}]}, "messages"),
        ({"messages": [{"role": "function", "content": "7", "name": "f"}]}, "messages.0"),
        ({"model": "scripted-chat", "messages": [user("<|im_end|>")]}, "messages"),
        ({"messages": [user([{"type": "image_url"}])]}, "messages.0.content.0"),
        (
            {"messages": [user([{"type": "image_url", "image_url": {"url": "data:;base64,a!"}}])]},
            "messages.0.content.0.image_url",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(theirs, options, param):
    request = {"model": "scripted-text", "messages": [user("Hi")]} | options
    with pytest.raises(openai.BadRequestError) as caught:
        theirs.chat.completions.create(**request)
    assert caught.value.param == param
    assert list(theirs.ours.jobs()) == []
