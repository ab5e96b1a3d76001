"""Chats on real text models, compared with transformers, and through OpenAI's own packages."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from omnispool.models.catalogue import load_catalogue
from omnispool_worker.engine.weights import fetch_weights
from tests.support.adapters import make_adapter
from tests.support.hosting import hosting

pytestmark = [pytest.mark.engine, pytest.mark.slow]

MODEL, ADAPTER = "adapted-smol", "smol-adapter"
QUESTIONS = ["Name a colour.", "Why is the sea salty?", "Write a line about a cat."]


@pytest.fixture(scope="module")
def theirs(cluster):
    key, _ = cluster.new_key("real-chats", requests_per_minute=0)
    return openai.OpenAI(
        base_url=f"{cluster.url}/v1", api_key=key, _strict_response_validation=True
    )


def asking(question, **options):
    return {"model": MODEL, "messages": [{"role": "user", "content": question}]} | options


class TestSmolLm:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def by_transformers(cls, cluster, tmp_path_factory):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        folder, (weights, _) = (
            tmp_path_factory.mktemp("smol"),
            fetch_weights(load_catalogue()["smollm2-360m"]),
        )
        tokenizer = AutoTokenizer.from_pretrained(weights)
        models = {MODEL: AutoModelForCausalLM.from_pretrained(weights, dtype="float32")}
        models[ADAPTER] = make_adapter(
            models[MODEL], folder / ADAPTER, "_proj", seed=0, strength=0.06
        )

        def answer(question, model=MODEL, **options):
            messages = asking(question)["messages"]
            prompt = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_tensors="pt"
            )
            output = models[model].generate(**prompt, max_new_tokens=16, do_sample=False, **options)
            tokens = output[0, prompt["input_ids"].shape[1] :]
            return tokenizer.decode(tokens, skip_special_tokens=True).strip()

        adapter = f'adapters.{ADAPTER} = "{folder / ADAPTER}"'
        entry = ['family = "text"', f'weights = "{weights}"', adapter]
        with hosting(cluster, MODEL, folder, *entry, miniature=False):
            yield answer

    def test_beams_give_what_transformers_gives(self, theirs, by_transformers):
        beams = [by_transformers(question, num_beams=3) for question in QUESTIONS]
        assert beams != list(map(by_transformers, QUESTIONS))
        for question, wanted in zip(QUESTIONS, beams, strict=True):
            request = asking(question, max_tokens=16, extra_body={"beams": 3})
            reply = theirs.chat.completions.create(**request)
            assert reply.choices[0].message.content == wanted
            assert reply.usage.prompt_tokens < 50

    def test_an_adapter_changes_only_its_own_jobs(self, theirs, by_transformers):
        def ask(model):
            reply = theirs.chat.completions.create(**asking(question, model=model, max_tokens=16))
            return reply.choices[0].message.content

        # It fills blocks of the prefix cache, which the second round would find.
        question = "Think of the long days of summer by the sea. " * 30 + QUESTIONS[2]
        wanted = [by_transformers(question, model) for model in (MODEL, ADAPTER)]
        assert wanted[0] != wanted[1]
        with ThreadPoolExecutor() as threads:
            assert list(threads.map(ask, [MODEL, ADAPTER])) == wanted
        assert [ask(MODEL), ask(ADAPTER)] == wanted

    @pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
    def test_the_package_for_node_streams_and_gets_choices(self, theirs, tmp_path):
        subprocess.run(["npm", "install", "--prefix", tmp_path, "openai@6"], check=True)
        shutil.copy(Path(__file__).with_name("chats.mjs"), tmp_path)
        command = ["node", tmp_path / "chats.mjs", str(theirs.base_url), theirs.api_key, MODEL]
        seen = json.loads(subprocess.check_output(command))
        assert min(len(seen["chat"]), len(seen["response"])) > 3
        assert "".join(seen["chat"]) == "".join(seen["response"]) == seen["whole"]
        for choice in seen["choices"]:
            tokens = "".join(each["token"] for each in choice["logprobs"]["content"])
            assert tokens.strip() == choice["message"]["content"]
        assert len(seen["choices"]) == 2


def test_a_real_model_calls_a_tool_and_uses_its_result(cluster, theirs, tmp_path):
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    weather = {"name": "get_weather", "description": "The weather in a city.", "parameters": city}
    tools = [{"type": "function", "function": weather}]
    request = asking("What is the weather in Oslo?", model="granite-350m", tools=tools)
    entry = [
        'family = "text"',
        'weights = "ibm-granite/granite-4.0-350m"',
        'tool_parser = "hermes"',
    ]
    with hosting(cluster, "granite-350m", tmp_path, *entry, miniature=False):
        for choice in ("required", "auto"):
            reply = theirs.chat.completions.create(**request, tool_choice=choice)
            message = reply.choices[0].message
            (call,) = message.tool_calls
            assert json.loads(call.function.arguments) == {"city": "Oslo"}
        result = {"role": "tool", "tool_call_id": call.id, "content": "Snow, and 17 below zero."}
        request["messages"] += [message, result]
        assert "17" in theirs.chat.completions.create(**request).choices[0].message.content
