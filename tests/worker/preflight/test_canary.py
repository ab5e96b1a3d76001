import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from omnispool.errors import SetupError
from omnispool.models.catalogue import load_catalogue
from omnispool_worker.engine.interface import Completion, EngineDied
from omnispool_worker.families import FAMILIES
from omnispool_worker.preflight.canary import run_canary
from tests.support.scripted_chat import ScriptedChatEngine


def canary_on(answer):
    async def generate(prepare, _job):
        return await answer(await prepare())

    engine = ScriptedChatEngine()
    host = SimpleNamespace(engine=engine, generate=generate)
    family = FAMILIES["qwen2_audio"](engine.model)
    asyncio.run(run_canary(load_catalogue()["qwen2-audio-7b"], family, host))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Completion([5], "", "length", 1, [-1.0]), "empty"),
        (Completion([5], "!", "length", 1, [float("nan")]), "not finite"),
        (None, "crashed"),
    ],
)
def test_the_canary_names_what_is_wrong(reply, cause):
    async def generate(_request):
        if reply is None:
            raise EngineDied
        return reply

    with pytest.raises(SetupError, match=cause):
        canary_on(generate)


def canary_on_a_batching_engine(answer_for):
    """`answer_for` gets a request's input, and those of its whole batch, each as a number."""
    batch = []

    async def generate(request):
        ((samples, _rate),) = request.prompt["multi_modal_data"]["audio"]
        batch.append(len(samples))
        await asyncio.sleep(0)
        completion = answer_for(len(samples), list(batch))
        await asyncio.sleep(0)
        batch.remove(len(samples))
        most = request.max_tokens
        return replace(
            completion, token_ids=completion.token_ids[:most], logprobs=completion.logprobs[:most]
        )

    canary_on(generate)


@pytest.mark.parametrize(
    "completion",
    [
        lambda audio_seconds: Completion([audio_seconds], str(audio_seconds), "stop", 1, [-0.5]),
        lambda audio_seconds: Completion([1], "The", "length", 1, [-audio_seconds / 10_000]),
    ],
    ids=["other words", "only other probabilities"],
)
def test_the_canary_notices_a_request_that_gets_anothers_answer(completion):
    canary_on_a_batching_engine(lambda own, _batch: completion(own))
    with pytest.raises(SetupError, match="answer to another"):
        canary_on_a_batching_engine(lambda _own, batch: completion(batch[0]))


def test_the_canary_allows_for_a_batchs_rounding():
    def rounded_differently(own, batch):
        logprobs = [-own / 10_000 - 0.03 * len(batch)]
        return Completion([own, len(batch)], f"{own} {len(batch)}", "stop", 1, logprobs)

    canary_on_a_batching_engine(rounded_differently)


def test_the_canary_reads_past_a_preamble_that_every_transcript_has():
    def presented(own, batch):
        # In a batch, rounding happens to give the preamble the probabilities that it had for
        # the first of the recordings.
        preamble = [-0.1 - batch[0] % 97 / 500] * 10
        return Completion([*range(10), own], "The", "stop", 1, [*preamble, -0.2])

    canary_on_a_batching_engine(presented)
    with pytest.raises(SetupError, match="answer to another"):
        canary_on_a_batching_engine(lambda _, batch: presented(batch[0], batch))
