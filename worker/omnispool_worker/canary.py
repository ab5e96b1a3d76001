"""Requests that an engine must answer sanely before it is given a job."""

from dataclasses import replace

import numpy as np

from omnispool.catalogue import ModelEntry
from omnispool.errors import OmnispoolError, SetupError
from omnispool.schemas.requests import JobSpec
from omnispool_worker.engine.gate import Share
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.engine.interface import EngineDied
from omnispool_worker.families.base import Family
from omnispool_worker.media.windows import MAX_SAMPLES


async def run_canary(entry: ModelEntry, family: Family, host: EngineHost) -> None:
    spec = JobSpec(task="transcribe", model=entry.name, inputs=[])
    audio = np.random.default_rng(0).normal(0, 0.1, MAX_SAMPLES).astype(np.float32)
    request = replace(family.transcription(audio, spec, None), max_tokens=8)
    try:
        await host.generate(request, Share("canary"))
    except (OmnispoolError, EngineDied) as error:
        raise SetupError(f"{entry.name} failed its audio canary: {error!r}") from error
