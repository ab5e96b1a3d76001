"""Which choice an answer in words leads to, with an engine that has a favourite."""

import asyncio
from types import SimpleNamespace

import pytest

from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families.text import Text
from omnispool_worker.pipeline.questions.json_from_words import json_from_words
from tests.support.scripted_text import Characters

FAVOURITE, CHOICES = "bill", {"enum": ["bill", "card", "loan"]}


def schema_sent_for(words, schema):
    schemas = []

    async def generate(request, on_delta=None):
        tokens = request.prompt["prompt_token_ids"]
        if not request.prompt_logprobs:
            schemas.append(request.json_schema)
            return Completion([], "{}", "stop", len(tokens))
        before, choice = Characters().decode(tokens).removesuffix('"').rsplit('"', 1)
        each = -3 + 2 * (choice == FAVOURITE) + (choice in before)
        return Completion([], "", "length", len(tokens), prompt_logprobs=[each] * (len(tokens) - 1))

    spec = JobSpec(task="ask", model="m", inputs=[], prompt="Why?", json_schema=schema)
    entry = SimpleNamespace(name="text", reads_transcripts=False, tool_parser=None)
    attempt = SimpleNamespace(spec=spec, entry=entry, generate=generate)
    family = Text(LoadedModel(None, Characters(), None, 4096, 4, "cpu"))
    asyncio.run(json_from_words(attempt, family, schema, words))
    (sent,) = schemas
    return sent


@pytest.mark.parametrize("said", CHOICES["enum"])
def test_the_choice_is_the_one_that_the_answer_made_likelier_and_not_the_likeliest(said):
    others = {"who": {"type": "string"}, "stars": {"enum": [1, 2]}, "anything": True}
    sent = schema_sent_for(f"About a {said}.", {"properties": {"reason": CHOICES, **others}})
    assert sent == {"properties": {"reason": {"enum": [said]}, **others}}
    assert schema_sent_for(f"About a {said}.", CHOICES) == {"enum": [said]}
