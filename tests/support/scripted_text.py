"""A worker for a text model, whose engine does what the prompt says between « and ».

Unless it is told what to say, it answers with its whole prompt.
"""

import asyncio
import json
import re
from pathlib import Path

from omnispool.errors import Code, TransientFault
from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families import FAMILIES
from tests.support.scripted import ScriptedEngine, main

CONTEXT_TOKENS = 4096


class Characters:
    chat_template = "its own"
    all_special_tokens = ("<|end|>",)

    def encode(self, text, **_):
        return list(map(ord, text))

    def decode(self, token_ids, **_):
        return "".join(map(chr, token_ids))

    def get_vocab(self):
        return {"<|end|>": 1}

    get_added_vocab = get_vocab

    def apply_chat_template(self, turns, tools=None, **_):
        about_tools = [*(tools or []), *(turn for turn in turns if len(turn) > 2)]
        opening = json.dumps(about_tools) if about_tools else ""
        return opening + "".join(f"{turn['content']}<|end|>" for turn in turns)


def doing(**steps):
    """A prompt. The steps are `say`, `log`, `wait_for` a file, and `fail_until` a file exists.

    A stream gets `begin` before any waiting, and `loop` makes the greedy answer end as a loop.
    """
    return f"«{json.dumps(steps)}»"


class ScriptedTextEngine(ScriptedEngine):
    def __init__(self):
        super().__init__()
        self.model = LoadedModel(None, Characters(), None, CONTEXT_TOKENS, 4, "cpu", 0, {})

    async def generate(self, request, request_id, on_delta=None):
        prompt = Characters().decode(request.prompt["prompt_token_ids"])
        assert len(prompt) + request.max_tokens <= CONTEXT_TOKENS
        script = re.search("«(.*)»", prompt)
        steps = json.loads(script[1]) if script else {}
        if "log" in steps:
            with Path(steps["log"]).open("a") as log:
                print(json.dumps(prompt), file=log)
        for character in steps.get("begin", "") if request.streams else "":
            on_delta(_completion(character, "unfinished", request))
        if "loop" in steps and not request.temperature:
            await asyncio.sleep(0.3)
            return _completion(steps["loop"], "repetition", request)
        while "wait_for" in steps and not Path(steps["wait_for"]).exists():
            await asyncio.sleep(0.02)
            self._stats.iterations += 1
        if "fail_until" in steps and not Path(steps["fail_until"]).exists():
            raise TransientFault(Code.ENGINE_ERROR, "As scripted.")
        answer = steps.get("say", _last_chapter(request.json_schema) or prompt)
        answer = str(request.adapter) if "say_adapter" in steps else answer
        answer = answer if isinstance(answer, str) else json.dumps(answer)
        return _completion(answer.replace("<seed>", str(request.seed)), "stop", request)


def _completion(text, finish, request):
    """Each character is a token, and its runners-up are the two after it in Unicode."""
    tokens = Characters().encode(text)
    top = [{token + rank: -0.5 - rank for rank in (0, 2, 1)} for token in tokens]
    logprobs = [-0.5] * len(tokens)
    return Completion(tokens, text, finish, request.prompt_tokens, logprobs, top_logprobs=top)


class ScriptedText(FAMILIES["text"]):
    def bytes_of(self, token_id):
        return chr(token_id).encode()


def _last_chapter(schema):
    """For the preset: one chapter, at the last time that the schema allows."""
    if "chapters" in (schema or {}).get("properties", {}):
        start = schema["properties"]["chapters"]["items"]["properties"]["start"]["enum"][-1]
        return {"chapters": [{"start": start, "title": f"From {start}"}]}
    return None


if __name__ == "__main__":
    main(ScriptedText, ScriptedTextEngine)
