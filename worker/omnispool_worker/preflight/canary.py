"""Test requests that an engine must answer sanely before its worker takes a job."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import numpy as np

from omnispool.errors import OmnispoolError, SetupError
from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.requests import JobSpec
from omnispool_worker import samples
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.engine.interface import CANARY, Completion, EngineDied, EngineRequest
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.families.base import Family
from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.families.embedding import Embedding
from omnispool_worker.media.audio.mixing import SAMPLE_RATE
from omnispool_worker.media.audio.windows import MAX_SAMPLES
from omnispool_worker.media.video.scenes import Scene

_TOKENS = 8
# Transcripts need more tokens before they differ, since a model may open each with the same words,
# such as Qwen2-Audio's "The content of this audio is".
_TRANSCRIPT_TOKENS = 32
# The canary checks that a batch does not swap its requests' answers. Batching also changes
# rounding, so an answer counts as swapped only if it differs from the same request's unbatched
# answer by over `_ROUNDING_A_TOKEN` a token, and is `_CLOSER_BY` times closer to another's.
_ROUNDING_A_TOKEN = 0.01
_CLOSER_BY = 10


def _requests(entry: ModelEntry, family: Family) -> Iterator[tuple[str, EngineRequest]]:
    random = np.random.default_rng(0)
    sound = random.normal(0, 0.1, MAX_SAMPLES).astype(np.float32)
    if not isinstance(family, ChatFamily):
        spec = JobSpec(task="transcribe", model=entry.name, inputs=[])
        # A full window tests that vLLM's configured limits allow it. Parakeet has no such limits.
        length = family.max_window_samples if family.engine == "vllm" else SAMPLE_RATE
        yield "audio", family.transcription(sound[:length], spec, "en")
        return
    picture = random.integers(0, 256, (112, 168, 3), np.uint8)
    rate = family.details[0].per_second
    soundtrack = sound[:SAMPLE_RATE] if "audio" in entry.modalities else None
    examples = {
        "audio": Scene("audio", 0, 30, audio=sound),
        "image": Scene("image", 0, 0, [picture]),
        "video": Scene("video", 0, 1, [picture] * math.ceil(rate), soundtrack, rate),
    }
    cases: dict[str, list[Scene]] = {
        kind: [] if kind == "text" else [examples[kind]] for kind in entry.modalities
    }
    if len(cases) > 1:
        cases["mixed"] = [scene for scenes in cases.values() for scene in scenes]
    for name, scenes in cases.items():
        prompt = family.prompt(scenes, "Describe this.", None)
        excess = family.excess(prompt, _TOKENS)
        if not excess:
            yield name, family.request(prompt, _TOKENS)
        elif name != "mixed":
            raise SetupError(
                f"{entry.name} lists the modality {name}, but one such input makes {excess}. "
                "Raise that limit in its `engine` table, or take it out of `modalities`."
            )


def _distinct_requests(entry: ModelEntry, family: Family) -> list[EngineRequest]:
    """Returns requests that differ only in their media, or for a text model in one word."""
    if "audio" in entry.modalities:
        spec = JobSpec(task="transcribe", model=entry.name, inputs=[])
        recordings = map(samples.speech_samples, samples.SPOKEN_WORDS)
        return [family.transcription(audio, spec, "en") for audio in recordings]
    if not isinstance(family, ChatFamily):
        return []
    kind = entry.modalities[0]
    if kind == "text":
        questions = (f"Repeat the word {word}." for word in samples.SPOKEN_WORDS)
        return [family.request(family.prompt([], each, None), _TOKENS) for each in questions]
    requests = []
    for colour in samples.COLOURS.values():
        picture = np.full((112, 168, 3), colour, np.uint8)
        scene = Scene(kind, 0, 1, [picture], None, family.details[0].per_second)
        prompt = family.prompt([scene], "Name the colour in one word.", None)
        requests.append(family.request(prompt, _TOKENS))
    return requests


async def ask_engine(host: EngineHost, request: EngineRequest) -> Completion:
    """Runs a request that belongs to no job, preparing it in this process."""
    return await host.generate(partial(host.engine.preparer.prepare, request), RunningJob(CANARY))


async def run_canary(entry: ModelEntry, family: Family, host: EngineHost) -> None:
    """Raises a SetupError unless the engine answers each modality and keeps requests apart.

    For the latter, some requests run alone and then in one batch, and the answers are compared.
    """

    async def answer(case: str, request: EngineRequest, tokens: int = _TOKENS) -> Completion:
        try:
            completion = await ask_engine(host, replace(request, max_tokens=tokens, logprobs=True))
        except OmnispoolError as error:
            raise _failed(entry, case, error.message) from error
        except EngineDied as error:
            raise _failed(
                entry, case, "The engine crashed; its error is in the log above."
            ) from error
        if not all(map(math.isfinite, completion.logprobs)):
            raise _failed(entry, case, "Its probabilities are not finite numbers.")
        return completion

    if isinstance(family, Embedding):
        await _check_vectors(entry, family, answer)
        return
    answered = False
    for case, request in _requests(entry, family):
        completion = await answer(case, request)
        # A speech recognition model may rightly give no words for noise.
        answered |= bool(completion.text.strip()) or family.is_recogniser
    if not answered:
        raise _failed(entry, "every", "All its answers were empty.")

    requests = _distinct_requests(entry, family)
    tokens = _TRANSCRIPT_TOKENS if "audio" in entry.modalities else _TOKENS
    alone = [await answer("alone", request, tokens) for request in requests]
    together = await asyncio.gather(*(answer("batch", request, tokens) for request in requests))
    for own, batched in zip(alone, together, strict=True):
        to_own = _distance(batched, own)
        to_closest = min(_distance(batched, other) for other in alone)
        if to_own > max(_ROUNDING_A_TOKEN * len(own.token_ids), _CLOSER_BY * to_closest):
            raise _failed(entry, "batch", "One request was given the answer to another.")


async def _check_vectors(
    entry: ModelEntry,
    family: Embedding,
    answer: Callable[[str, EngineRequest], Awaitable[Completion]],
) -> None:
    """Checks that each text and picture has a vector of its own, the same alone as in a batch."""
    requests = [family.of_text(sentence) for sentence in samples.SENTENCES.values()]
    for colour in samples.COLOURS.values() if "image" in entry.modalities else ():
        requests.append(family.of_picture(np.full((112, 168, 3), colour, np.uint8)))
    alone = np.array([(await answer("alone", request)).vector for request in requests])
    together = await asyncio.gather(*(answer("batch", request) for request in requests))
    for index, batched in enumerate(together):
        distances = np.linalg.norm(alone - batched.vector, axis=1)
        if not _CLOSER_BY * distances[index] < np.delete(distances, index).min():
            raise _failed(entry, "batch", "Its vectors do not tell the requests apart.")


def _distance(first: Completion, second: Completion) -> float:
    """Returns the difference in two answers' log-probabilities, plus 1 if their words differ."""
    pairs = zip_longest(first.logprobs, second.logprobs, fillvalue=0.0)
    distance = sum(abs(one - other) for one, other in pairs)
    same_words = first.token_ids == second.token_ids and first.text == second.text
    return distance if same_words else distance + 1


def _failed(entry: ModelEntry, case: str, cause: str) -> SetupError:
    return SetupError(
        f"{entry.name} failed its canary request ({case}). {cause} Check its weights and `dtype`, "
        "and run: omnispool doctor"
    )
