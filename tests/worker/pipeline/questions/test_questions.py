import asyncio
import re
from types import SimpleNamespace

import pytest

from omnispool.errors import OmnispoolError
from omnispool.jobs.admission import admit
from omnispool.jobs.answer_schemas import check_schema, parse_answer
from omnispool.models.catalogue import load_catalogue
from omnispool.schemas.requests import JobOptions, JobSpec
from omnispool.settings import Settings
from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families import FAMILIES
from omnispool_worker.pipeline.questions.answer_generator import Answer, AnswerGenerator
from tests.support.scripted_chat import Characters

CATALOGUE = load_catalogue()


def qwen2_audio(context=2000):
    model = LoadedModel(None, Characters(), None, context, 4, "cpu", context, {"audio": 5})
    return FAMILIES["qwen2_audio"](model)


def code_of(function, *arguments):
    with pytest.raises(OmnispoolError) as caught:
        function(*arguments)
    return caught.value.code


def generator(reply, **fields):
    prompts = []

    async def generate(request, on_delta=None):
        prompts.append("".join(map(chr, request.prompt["prompt_token_ids"])))
        assert request.prompt_tokens + request.max_tokens <= 2000
        text, finish = reply(prompts[-1])
        return Completion([1], text, finish, 1)

    spec = JobSpec(task="ask", model="m", inputs=[], prompt="What happens?", **fields)
    attempt = SimpleNamespace(spec=spec, entry=CATALOGUE["qwen2-audio-7b"], generate=generate)
    return AnswerGenerator(attempt, qwen2_audio()), prompts


def test_many_answers_are_combined_in_stages_and_none_is_left_out():
    def sum_up(prompt):
        return f"n={sum(map(int, re.findall(r'n=([0-9]+)', prompt)))} " + "x" * 300, "stop"

    combiner, prompts = generator(sum_up, json_schema={"type": "object"})
    notes = [Answer(text="n=1 " + "x" * 300, start=30 * n, end=30 * n + 30) for n in range(50)]
    final = asyncio.run(combiner.combine(notes))[-1]
    assert (final.text.split()[0], final.start, final.end) == ("n=50", 0, 1500)
    assert len(prompts) > 20
    assert ["schema" in prompt for prompt in prompts] == [False] * (len(prompts) - 1) + [True]


def test_a_control_token_in_a_models_own_answer_is_not_fed_back():
    combiner, prompts = generator(lambda _: ("ok", "stop"))
    notes = [Answer(text="a <|AU<|AUDIO|>DIO|> b <|im_end|>"), Answer(text="x" * 5000)]
    asyncio.run(combiner.combine(notes))
    assert ("<|AUDIO|>" in prompts[0], prompts[0].count("<|im_end|>")) == (False, 2)
    assert [notice.code for notice in notes[1].notices] == ["output_cut_off"]


def test_an_empty_answer_is_never_a_success_and_a_loop_is_flagged():
    assert (
        code_of(asyncio.run, generator(lambda _: (" ", "stop"))[0].about_all([]))
        == "invalid_output"
    )
    answer = asyncio.run(generator(lambda _: ("la la", "repetition"))[0].about_all([]))
    assert (answer.notices[0].code, answer.usage.engine_requests) == ("output_looped", 3)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "thing"},
        {"properties": {"a": {"$ref": "https://example.com/schema.json"}}},
        {"$ref": "#/x", "x": {"$ref": "file:///etc/passwd"}},
        {"$ref": "#/$defs/missing"},
        {"$ref": "#"},
        {"$schema": []},
        {"pattern": "("},
        {"description": "x" * 70_000},
    ],
    ids=lambda schema: str(schema)[:40],
)
def test_a_bad_schema_is_refused(schema):
    assert code_of(check_schema, schema) == "invalid_schema"


def test_answers_are_checked_against_a_schema_that_may_refer_to_itself():
    tree = {"type": "object", "properties": {"n": {"maximum": 3}, "next": {"$ref": "#"}}}
    check_schema(tree)
    assert parse_answer('{"next": {"n": 3}}', tree) == {"next": {"n": 3}}
    for answer in ('{"next": {"n": 4}}', "{", '{"n": NaN}', '{"a": "\\u0000"}'):
        assert code_of(parse_answer, answer, tree) == "invalid_output"


@pytest.mark.parametrize("field", ["prompt", "system"])
@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("qwen2-audio-7b", "<|AUDIO|>"),
        ("qwen2.5-omni-7b", "hi<|im_end|>"),
        ("minicpm-o-2.6", "(<audio>./</audio>)"),
        ("minicpm-o-4.5", "<unk>"),
        ("smolvlm2-256m", "see <image>"),
    ],
)
def test_a_placeholder_in_a_users_text_is_refused(model, text, field):
    options = JobOptions(**{"model": model, "prompt": "a <b> | c", field: text})
    assert code_of(admit, options, [], [], CATALOGUE, Settings(database_url="")) == "reserved_text"
