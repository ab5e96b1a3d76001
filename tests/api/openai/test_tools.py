"""Tools in chats and responses. The scripted model's calls are read by vLLM's own parser."""

import json

import openai
import pytest

from omnispool.errors import PermanentFault
from omnispool.jobs.answer_options import schema_of_a_call
from omnispool.jobs.answer_schemas import parse_answer
from omnispool.schemas.requests import JobOptions
from tests.support.scripted_text import doing

CITY = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/name"}},
    "$defs": {"name": {"type": "string"}},
}
WEATHER = {"name": "weather", "description": "Says <|end|>", "parameters": CITY}
TOOLS = [{"type": "function", "function": WEATHER}]
CALL = {"name": "weather", "arguments": {"city": "Łódź"}}
WRITTEN = f"Let me see. <tool_call>{json.dumps(CALL)}</tool_call>"
EARLIER_CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
AFTER_A_CALL = [
    {"role": "user", "content": "Is it dry?"},
    {"role": "assistant", "tool_calls": [EARLIER_CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
]


def saying(text, **steps):
    return [{"role": "user", "content": doing(say=text, **steps)}]


@pytest.fixture(scope="module")
def with_tools(service):
    with service.running(service.worker("scripted-tools", "tests.support.scripted_text")):
        yield


def test_a_required_call_keeps_to_the_schema_of_the_tool_that_it_names():
    schema = schema_of_a_call(JobOptions(tools=[{"name": "time"}, WEATHER], tool_choice="required"))
    assert parse_answer(json.dumps(CALL), schema) == CALL
    for wrong in (CALL | {"arguments": {"city": 7}}, CALL | {"name": "news"}):
        with pytest.raises(PermanentFault):
            parse_answer(json.dumps(wrong), schema)


@pytest.mark.lengthy
def test_a_model_without_tools_answers_with_a_warning(with_text_model, theirs):
    tools = [*TOOLS, {"type": "custom", "custom": {"name": "other"}}]
    reply = theirs.chat.completions.create(
        model="scripted-text", messages=AFTER_A_CALL, tools=tools
    )
    prompt = "Is it dry?<|end|>\nI called weather({}).<|end|>The tool's result: Rain<|end|>"
    assert reply.choices[0].message.content == prompt
    assert [warning["code"] for warning in reply.warnings] == ["option_ignored"]


@pytest.mark.engine
def test_tools_and_earlier_calls_reach_the_template_as_text(with_tools, theirs):
    reply = theirs.chat.completions.create(
        model="scripted-tools", messages=AFTER_A_CALL, tools=TOOLS
    )
    prompt = reply.choices[0].message.content
    tool, call, result = json.JSONDecoder().raw_decode(prompt)[0]
    assert tool["function"] == WEATHER | {"description": "Says < |end|>"}
    assert call["tool_calls"][0]["function"] == {"name": "weather", "arguments": {}}
    assert (result["role"], result["tool_call_id"]) == ("tool", "c1")


@pytest.mark.engine
def test_a_streamed_call_is_not_taken_for_text(with_tools, theirs):
    request = {
        "model": "scripted-tools",
        "messages": saying(WRITTEN, begin=WRITTEN),
        "tools": TOOLS,
    }
    chunks = list(theirs.chat.completions.create(**request, stream=True))
    deltas = [chunk.choices[0].delta for chunk in chunks]
    assert "".join(delta.content or "" for delta in deltas) == "Let me see."
    ((call,),) = [delta.tool_calls for delta in deltas if delta.tool_calls]
    assert (call.function.name, json.loads(call.function.arguments)) == tuple(CALL.values())
    assert chunks[-1].choices[0].finish_reason == "tool_calls"


@pytest.mark.engine
def test_a_named_tool_must_exist_and_is_called(with_tools, theirs):
    def ask(name):
        choice = {"type": "function", "function": {"name": name}}
        request = {"messages": saying(CALL), "tools": TOOLS, "tool_choice": choice}
        return theirs.chat.completions.create(model="scripted-tools", **request).choices[0].message

    assert (ask("weather").content, ask("weather").tool_calls[0].function.name) == (None, "weather")
    with pytest.raises(openai.BadRequestError, match="not among"):
        ask("news")


@pytest.mark.engine
def test_a_response_streams_a_call_and_takes_its_output(with_tools, theirs):
    request = {"model": "scripted-tools", "tools": [{"type": "function", **WEATHER}]}
    with theirs.responses.stream(input=saying(WRITTEN), **request) as stream:
        response = stream.get_final_response()
    message, call = response.output
    assert (message.content[0].text, call.name) == ("Let me see.", "weather")
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}
    later = theirs.responses.create(input=[output], previous_response_id=response.id, **request)
    _, called, answered = theirs.ours.get(later._request_id).messages
    assert called.tool_calls[0].id == answered.tool_call_id == call.call_id
