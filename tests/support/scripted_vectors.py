"""A worker for an embedding model, whose vector of a text counts its letters."""

import asyncio
from types import SimpleNamespace

from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families import FAMILIES
from tests.support.scripted import ScriptedEngine, main


def _tokenize(text, **_):
    return {"input_ids": list(map(ord, text))}


class ScriptedVectors(ScriptedEngine):
    def __init__(self):
        super().__init__()
        config = SimpleNamespace(model_type="bert")
        self.model = LoadedModel("scripted", _tokenize, config, 512, 4, "cpu", 0, {})

    async def generate(self, request, request_id, on_delta=None):
        tokens = request.prompt["prompt_token_ids"]
        await asyncio.sleep(0.3)
        vector = [float(sum(token % 16 == place for token in tokens)) for place in range(16)]
        return Completion([], "", "stop", len(tokens), vector=vector)


if __name__ == "__main__":
    main(FAMILIES["embedding"], ScriptedVectors)
