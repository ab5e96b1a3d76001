"""Responses through the official `openai` package. The scripted text model echoes its prompt."""

import base64
from functools import partial

import openai
import pytest
from pydantic import BaseModel

from tests.support.cluster import eventually
from tests.support.media import tone, wav
from tests.support.scripted_text import doing

pytestmark = pytest.mark.lengthy


@pytest.fixture
def respond(with_text_model, theirs):
    return partial(theirs.responses.create, model="scripted-text")


def test_a_response_can_be_continued_fetched_and_erased(respond, theirs):
    first = respond(input="One", instructions="Be brief.", tools=[{"type": "web_search"}])
    assert (first.output_text, first.status) == ("Be brief.<|end|>One<|end|>", "completed")
    assert first.usage.output_tokens == len(first.output_text)
    second = respond(input="Two", previous_response_id=first.id)
    assert second.output_text == "One<|end|>Be brief.< |end|>One< |end|><|end|>Two<|end|>"
    assert theirs.responses.retrieve(first.id).output == first.output
    theirs.responses.delete(first.id)
    with pytest.raises(openai.NotFoundError):
        respond(input="Three", previous_response_id=first.id)


def test_a_responses_own_output_can_be_sent_back(respond):
    first = respond(input=doing(say="Yes."), store=False)
    turns = [{"role": "user", "content": "One"}, *first.output, {"role": "user", "content": "Two"}]
    assert respond(input=turns).output_text == "One<|end|>Yes.<|end|>Two<|end|>"


def test_a_stream_has_the_events_that_the_package_expects(with_text_model, theirs, tmp_path):
    prompt = doing(begin="Well", wait_for=str(tmp_path / "go"), say="Well, yes.")
    with theirs.responses.stream(model="scripted-text", input=prompt, top_logprobs=1) as stream:
        events = []
        for event in stream:
            events.append(event)
            if event.type == "response.output_text.delta":
                (tmp_path / "go").touch()
        final = stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(deltas) == final.output_text == "Well, yes." != deltas[0]
    assert len(final.output[0].content[0].logprobs) == 10


def test_a_format_is_the_jobs_schema(with_text_model, theirs):
    class Caller(BaseModel):
        name: str

    prompt = doing(say={"name": "Zoë"})
    response = theirs.responses.parse(model="scripted-text", input=prompt, text_format=Caller)
    assert response.output_parsed == Caller(name="Zoë")


def test_a_response_runs_in_the_background_until_it_is_cancelled(respond, theirs, tmp_path):
    response = respond(input=doing(wait_for=str(tmp_path / "never")), background=True)
    eventually(lambda: theirs.responses.retrieve(response.id).status == "in_progress")
    assert theirs.responses.cancel(response.id).status == "cancelled"


def test_a_later_response_has_its_own_copy_of_earlier_sound(cluster, theirs):
    def sound(seconds):
        return base64.b64encode(wav(tone(seconds))).decode()

    create = partial(theirs.responses.create, model="scripted-chat")
    audio = {"type": "input_audio", "input_audio": {"data": sound(1), "format": "wav"}}
    file = {"type": "input_file", "file_data": f"data:audio/wav;base64,{sound(2)}"}
    with cluster.running(cluster.worker("scripted-chat", "tests.support.scripted_chat")):
        first = create(input=[{"role": "user", "content": [audio]}])
        second = create(input=[{"role": "user", "content": [file]}], previous_response_id=first.id)
    theirs.responses.delete(first.id)
    job = theirs.ours.get(second._request_id)
    assert [each.duration for each in job.result.inputs] == [1, 2]
    assert len(cluster.own_keys(f"uploads/{job.id}/")) == 2


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"conversation": "conv_1"}, "conversation"),
        ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tool_choice"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]},
            "input",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(respond, options, param):
    with pytest.raises(openai.BadRequestError) as caught:
        respond(**{"input": "Hi"} | options)
    assert caught.value.param == param
