"""A worker for questions, whose engine answers with what the prompt holds between « and »."""

import re

from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families import FAMILIES
from tests.support.scripted import ScriptedEngine, main


class Characters:
    def encode(self, text, **_):
        return list(map(ord, text))

    def get_vocab(self):
        return {"<|im_end|>": 1, "<|endoftext|>": 2}


class ScriptedChatEngine(ScriptedEngine):
    def __init__(self):
        super().__init__()
        self.model = LoadedModel(None, Characters(), None, 8192, 4, "cpu", 8192, {"audio": 5})

    async def generate(self, request, request_id, on_delta=None):
        prompt = "".join(map(chr, request.prompt["prompt_token_ids"]))
        answer = re.search("«(.*)»", prompt)
        return Completion([1], answer[1] if answer else "Yes.", "stop", request.prompt_tokens)


if __name__ == "__main__":
    main(FAMILIES["qwen2_audio"], ScriptedChatEngine)
