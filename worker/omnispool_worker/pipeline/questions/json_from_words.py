"""Turns a plain-text answer into JSON, for models too small to answer well in JSON directly.

Such a model is bad at enums: shown a list of choices it takes the first, and left to generate one
it takes the commonest word. So each choice is scored by how much more likely it is after the
model's answer than after the question alone, and the schema is narrowed to the best choice.
"""

import asyncio
import json
from dataclasses import replace
from typing import Any

from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.pipeline.attempt import Attempt, all_of
from omnispool_worker.pipeline.questions.answer_generator import AnswerGenerator
from omnispool_worker.pipeline.questions.sampling import Answer

# An enum's choices are scored only if there are at most this many, since each costs two requests.
_MOST_CHOICES = 32
# Choices are scored against only this much of the answer. The rest is usually off the point.
_CHARACTERS_TO_JUDGE_BY = 1000


async def json_from_words(
    attempt: Attempt, family: ChatFamily, schema: dict[str, Any], words: str
) -> list[Answer]:
    """Returns an empty answer that carries the scoring's token usage, and then the JSON answer."""
    scoring = Answer()

    async def likelihood(text: str, key: str, choice: str) -> float:
        opening = "{" + json.dumps(key, ensure_ascii=False) + ': "'
        prompt = [*family.prompt([], f"{text}\n\nWrite that in JSON.", None), opening]
        request = await asyncio.to_thread(family.request, prompt, 1)
        ending = family.encode(json.dumps(choice, ensure_ascii=False)[1:])
        scored = {"prompt_token_ids": request.prompt["prompt_token_ids"] + ending}
        completion = await attempt.generate(
            replace(request, prompt=scored, prompt_tokens=None, prompt_logprobs=True)
        )
        scoring.count(completion, 0)
        return sum(completion.prompt_logprobs[-len(ending) :])

    async def gain(key: str, choice: str) -> float:
        answer = words[:_CHARACTERS_TO_JUDGE_BY]
        texts = (answer, (attempt.spec.prompt or "")[: len(answer)])
        after, before = await all_of([likelihood(text, key, choice) for text in texts])
        return after - before

    async def decided(key: str, field: Any) -> Any:
        choices = field.get("enum", []) if isinstance(field, dict) else []
        if not 1 < len(choices) <= _MOST_CHOICES or not all(isinstance(c, str) for c in choices):
            return field
        gains = await all_of([gain(key, choice) for choice in choices])
        return field | {"enum": [choices[gains.index(max(gains))]]}

    narrowed = await decided("answer", schema)
    fields = {key: await decided(key, each) for key, each in schema.get("properties", {}).items()}
    keys = ", ".join(json.dumps(key, ensure_ascii=False) for key in fields)
    task = f"Write that in JSON with the keys {keys}." if fields else "Write that in JSON."
    narrowed = narrowed | {"properties": fields} if fields else narrowed
    return [scoring, await AnswerGenerator(attempt, family).as_json(f"{words}\n\n{task}", narrowed)]
