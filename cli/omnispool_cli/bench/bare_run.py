"""Timing an engine without the service: the same weights and settings, on decoded inputs."""

import asyncio
import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.configuration import prepare_environment
from omnispool_worker.engine.interface import Engine, EngineRequest
from omnispool_worker.engine.start_failures import explaining_failures
from omnispool_worker.families import FAMILIES
from omnispool_worker.families.base import Family
from omnispool_worker.families.chat import ChatFamily
from omnispool_worker.families.speech import Speech
from omnispool_worker.main import launch_engine
from omnispool_worker.media.audio.speech import DecodeSpeech, SpeechWindow
from omnispool_worker.media.container import MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.media.video.scenes import Scene

MakeRequests = Callable[[Family], list[EngineRequest]]


def time_bare_run(
    entry: ModelEntry, paths: list[Path], options: dict[str, Any], rounds: int
) -> float:
    """Returns the engine's seconds for `rounds` copies of the files, given all at once.

    Call it in a process of its own, since it discards that process's output and loads the model.
    """
    # The engine's log would bury the figures, or spoil their JSON.
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    spec = JobSpec(model=entry.name, inputs=[], **options)

    def make_requests(family: Family) -> list[EngineRequest]:
        return [request for path in paths for request in _requests(family, spec, path)]

    family = FAMILIES[entry.family]
    if family.engine == "vllm":
        return _time_vllm(entry, make_requests, rounds)
    engine = launch_engine(entry)
    try:
        return asyncio.run(_time_engine(engine, make_requests(family(engine.model)), rounds))
    finally:
        engine.shutdown()


async def _time_engine(engine: Engine, requests: list[EngineRequest], rounds: int) -> float:
    # Keep four batches of requests in flight. That is enough for the engine to batch audio of
    # similar length together, without holding many prepared inputs in memory.
    places = asyncio.Semaphore(4 * engine.model.batch_size)

    async def run(request: EngineRequest, request_id: str) -> None:
        async with places:
            await engine.generate(await engine.preparer.prepare(request), request_id)

    await run(requests[0], "warm-up")
    started = time.perf_counter()
    await asyncio.gather(*(run(request, str(n)) for n, request in enumerate(requests * rounds)))
    return time.perf_counter() - started


def _time_vllm(entry: ModelEntry, make_requests: MakeRequests, rounds: int) -> float:
    """Times vLLM's own `LLM` class, since omnispool's `Engine` would add omnispool's speed-ups."""
    ours = FAMILIES[entry.family]
    prepare_environment({})
    from vllm import LLM, SamplingParams

    from omnispool_worker.engine.preparation import VllmPreparer
    from omnispool_worker.engine.vllm_engine import vllm_arguments

    corrections_only = replace(ours.vllm_changes, cpu_speed_ups=(), logits_processors=())
    with explaining_failures(entry):
        arguments, _ = vllm_arguments(entry, ours.engine_arguments, corrections_only)
        # With prefix caching, later copies of a file would reuse the work done for the first.
        llm = LLM(**arguments | {"enable_prefix_caching": False})
    model = VllmPreparer(llm.llm_engine.input_processor, None, {}).model
    # Build every speech model's requests with the generic `Speech` class, so that Whisper too is
    # timed with vLLM's prompt and not omnispool's.
    requests = make_requests(Speech(model) if ours.is_recogniser else ours(model))

    def run(batch: list[EngineRequest]) -> float:
        samplings = [
            SamplingParams(temperature=0, max_tokens=r.max_tokens, stop_token_ids=r.stop_token_ids)
            for r in batch
        ]
        started = time.perf_counter()
        llm.generate([request.prompt for request in batch], samplings, use_tqdm=False)
        return time.perf_counter() - started

    run(requests[:1])
    return run(requests * rounds)


def _requests(family: Family, spec: JobSpec, path: Path) -> list[EngineRequest]:
    if isinstance(family, ChatFamily) and spec.prompt:
        scene = Scene("image", 0, 0, [np.asarray(Image.open(path).convert("RGB"))])
        return [family.request(family.prompt([scene], spec.prompt, None), spec.max_tokens or 1)]
    content = path.read_bytes()
    file = BlockFile(len(content), lambda offset, length: content[offset : offset + length])
    command = DecodeSpeech(MediaName(path.name, path.suffix[1:]), MediaLimits(np.inf, 2**40))
    return [
        family.transcription(message.window.audio(), spec, spec.language)
        for message in command.run(file)
        if isinstance(message, SpeechWindow)
    ]
