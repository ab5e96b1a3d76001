"""A worker that sees. It answers with its prompt, and with how much ink each picture has."""

import json
from types import SimpleNamespace

import numpy as np

from omnispool_worker.engine.interface import Completion, LoadedModel
from omnispool_worker.families import FAMILIES
from tests.support.scripted import ScriptedEngine, main


class Characters:
    def encode(self, text, **_):
        return list(map(ord, text))

    def get_vocab(self):
        return {"<end_of_utterance>": 1}


class ScriptedEyes(ScriptedEngine):
    def __init__(self):
        super().__init__()
        vision = SimpleNamespace(image_size=512, patch_size=16)
        config = SimpleNamespace(vision_config=vision, scale_factor=4)
        self.model = LoadedModel(None, Characters(), config, 8192, 4, "cpu", 8192, {"image": 8})

    async def generate(self, request, request_id, on_delta=None):
        prompt = "".join(map(chr, request.prompt["prompt_token_ids"]))
        pictures = request.prompt.get("multi_modal_data", {}).get("image", [])
        inks = [int((np.array(each)[..., 0] < 128).sum()) // 200 for each in pictures]
        answer = json.dumps({"prompt": prompt, "inks": inks})
        return Completion([1], answer, "stop", request.prompt_tokens)


if __name__ == "__main__":
    main(FAMILIES["smolvlm"], ScriptedEyes)
