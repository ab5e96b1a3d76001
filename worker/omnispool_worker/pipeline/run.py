"""Running one try of a job to its result, within its deadline."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from omnispool.catalogue import ModelEntry
from omnispool.errors import Code, PermanentFault
from omnispool.objects import ObjectStore
from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Notice, Result
from omnispool.settings import Settings
from omnispool_worker.engine.gate import Share
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.families.base import Family
from omnispool_worker.media.container import MediaLimits
from omnispool_worker.media.decoders import Decoders, Source
from omnispool_worker.metrics import StageClock, job_clock
from omnispool_worker.pipeline.ask import ask
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.sources import open_source
from omnispool_worker.pipeline.transcribe import transcribe

# Generous, because a job shares the engine. Hangs are the watchdogs' business.
BASE_TIMEOUT_SECONDS = 3600
TIMEOUT_PER_MEDIA_SECOND = 30
_SLOWEST_BYTES_A_SECOND = 1_000_000
_MAX_WARNINGS_OF_A_KIND = 20


@dataclass
class Pipeline:
    settings: Settings
    entry: ModelEntry
    family: Family
    host: EngineHost
    decoders: Decoders
    objects: ObjectStore

    def __post_init__(self) -> None:
        self._scenes_in_memory = asyncio.Semaphore(self.family.model.batch_size + 4)

    async def run(
        self,
        spec: JobSpec,
        share: Share,
        checkpoints: dict[str, dict[str, Any]],
        save_checkpoint: Callable[[str, dict[str, Any], float], Awaitable[None]],
    ) -> Result:
        deadline = asyncio.timeout(spec.timeout or BASE_TIMEOUT_SECONDS)

        def allow_time_for(media_seconds: float) -> None:
            if spec.timeout is None and not deadline.expired():
                deadline.reschedule(
                    (deadline.when() or 0) + media_seconds * TIMEOUT_PER_MEDIA_SECOND
                )

        @asynccontextmanager
        async def opened(uri: str) -> AsyncIterator[Source]:
            async with open_source(uri, self.objects, self.settings) as source:
                # A huge file takes long to read even if nothing is said in it.
                allow_time_for(source.size / _SLOWEST_BYTES_A_SECOND / TIMEOUT_PER_MEDIA_SECOND)
                yield source

        attempt = Attempt(
            spec=spec,
            entry=self.entry,
            family=self.family,
            limits=MediaLimits(self.settings.max_media_seconds, self.settings.max_frame_pixels),
            decoders=self.decoders,
            open_source=opened,
            generate=partial(self.host.generate, share=share),
            save_checkpoint=save_checkpoint,
            allow_time_for=allow_time_for,
            scenes_in_memory=self._scenes_in_memory,
            checkpoints=checkpoints,
        )
        job_clock.set(clock := StageClock())
        notices = self.family.check(spec)
        try:
            async with deadline:
                result = await (ask if spec.task == "ask" else transcribe)(attempt)
        except TimeoutError:
            if not deadline.expired():
                raise
            allowed = f"{spec.timeout:g} s" if spec.timeout else "the default for its length"
            message = f"The job ran for longer than {allowed}. Submit it with a larger `timeout`."
            raise PermanentFault(Code.TIMEOUT, message) from None
        result.warnings = _abridged([*notices, *result.warnings])
        result.timings = {name: round(seconds, 3) for name, seconds in clock.seconds.items()}
        result.model, result.revision = self.entry.name, self.family.model.revision
        return result


def _abridged(warnings: list[Notice]) -> list[Notice]:
    seen: Counter[str] = Counter()
    kept = []
    for warning in warnings:
        seen[warning.code] += 1
        if seen[warning.code] <= _MAX_WARNINGS_OF_A_KIND:
            kept.append(warning)
    return kept + [
        Notice(code=code, message=f"And {count - _MAX_WARNINGS_OF_A_KIND} more of this kind.")
        for code, count in seen.items()
        if count > _MAX_WARNINGS_OF_A_KIND
    ]
