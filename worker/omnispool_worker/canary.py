"""Requests that an engine must answer sanely before it is given a job."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from omnispool.catalogue import ModelEntry
from omnispool.errors import OmnispoolError, SetupError
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.gate import Share
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.engine.interface import EngineDied, EngineRequest
from omnispool_worker.families.base import Family
from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.media.mixing import SAMPLE_RATE
from omnispool_worker.media.scenes import Scene
from omnispool_worker.media.windows import MAX_SAMPLES

_TOKENS = 8


def _requests(entry: ModelEntry, family: Family) -> Iterator[tuple[str, EngineRequest]]:
    random = np.random.default_rng(0)
    sound = random.normal(0, 0.1, MAX_SAMPLES).astype(np.float32)
    if not isinstance(family, ChatFamily):
        spec = JobSpec(task="transcribe", model=entry.name, inputs=[])
        yield "audio", family.transcription(sound, spec, None)
        return
    picture = random.integers(0, 256, (112, 168, 3), np.uint8)
    rate = family.details[0].per_second
    soundtrack = sound[:SAMPLE_RATE] if "audio" in entry.modalities else None
    examples = {
        "audio": Scene("audio", 0, 30, audio=sound),
        "image": Scene("image", 0, 0, [picture]),
        "video": Scene("video", 0, 1, [picture] * math.ceil(rate), soundtrack, rate),
    }
    cases: dict[str, list[Scene]] = {kind: [examples[kind]] for kind in entry.modalities}
    if len(cases) > 1:
        cases["mixed"] = [examples[kind] for kind in entry.modalities]
    for name, scenes in cases.items():
        prompt = family.prompt(scenes, "Describe this.", None)
        if not (excess := family.excess(prompt, _TOKENS)):
            yield name, family.request(prompt, _TOKENS)
        elif name != "mixed":
            raise SetupError(
                f"{entry.name} lists the modality {name}, but one such input makes {excess}. "
                "Raise that limit in its `engine` table, or take it out of `modalities`."
            )


async def run_canary(entry: ModelEntry, family: Family, host: EngineHost) -> None:
    answers = []
    for name, request in _requests(entry, family):
        try:
            completion = await host.generate(
                replace(request, max_tokens=_TOKENS, logprobs=True), Share("canary")
            )
        except OmnispoolError as error:
            raise _failed(entry, name, error.message) from error
        except EngineDied as error:
            raise _failed(
                entry, name, "The engine crashed; its error is in the log above."
            ) from error
        if not all(map(math.isfinite, completion.logprobs)):
            raise _failed(entry, name, "Its probabilities are not finite numbers.")
        answers.append(completion.text.strip() or not request.detokenize)
    if not any(answers):
        raise _failed(entry, "every", "All its answers were empty.")


def _failed(entry: ModelEntry, case: str, cause: str) -> SetupError:
    return SetupError(
        f"{entry.name} failed its canary request ({case}). {cause} Check its weights and `dtype`, "
        "and run: omnispool doctor"
    )
