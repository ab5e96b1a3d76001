"""Running one attempt at a job to its result, within its deadline."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Result
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.families.base import Family
from omnispool_worker.media.container import MediaLimits
from omnispool_worker.media.decoder.pool import Decoders
from omnispool_worker.metrics import StageClock, job_clock
from omnispool_worker.pipeline.attempt import Attempt, HelperModels
from omnispool_worker.pipeline.budgets import JobBudgets, WorkerBudgets
from omnispool_worker.pipeline.finishing import FINISHING_STEPS
from omnispool_worker.pipeline.sources import open_source
from omnispool_worker.pipeline.tasks import TASK_FUNCTIONS

# Generous, because a job shares the engine. Hangs are the watchdogs' business.
BASE_TIMEOUT_SECONDS = 3600
TIMEOUT_PER_MEDIA_SECOND = 30
_SLOWEST_BYTES_A_SECOND = 1_000_000


class _Deadline:
    """A job's own `timeout` is fixed. The default one grows with what the job has to do."""

    def __init__(self, own_seconds: float | None) -> None:
        self.timeout = asyncio.timeout(own_seconds or BASE_TIMEOUT_SECONDS)
        self._fixed = own_seconds is not None

    def allow_time_for(self, media_seconds: float) -> None:
        self._move_to((self.timeout.when() or 0) + media_seconds * TIMEOUT_PER_MEDIA_SECOND)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For time spent waiting behind other jobs."""
        loop = asyncio.get_running_loop()
        left = (self.timeout.when() or 0) - loop.time()
        self._move_to(None)
        try:
            yield
        finally:
            self._move_to(loop.time() + left)

    def _move_to(self, moment: float | None) -> None:
        if not self._fixed and not self.timeout.expired():
            self.timeout.reschedule(moment)


@dataclass
class PipelineExecutor:
    """Runs attempts on a job process's event loop, many at once."""

    settings: Settings
    entry: ModelEntry
    family: Family
    generate: Callable[[EngineRequest, RunningJob], Awaitable[Completion]]
    decoders: Decoders
    objects: ObjectStore
    budgets: WorkerBudgets
    model_helpers: HelperModels

    async def run(
        self,
        spec: JobSpec,
        job: RunningJob,
        checkpoints: dict[str, dict[str, Any]],
        save_checkpoint: Callable[[str, dict[str, Any], float], Awaitable[None]],
        on_inputs_fetched: Callable[[], None] = lambda: None,
    ) -> Result:
        """Opens the job's inputs, runs its task and then the finishing steps."""
        deadline = _Deadline(spec.timeout)
        attempt = Attempt(
            spec=spec,
            entry=self.entry,
            family=self.family,
            limits=MediaLimits(self.settings.max_media_seconds, self.settings.max_frame_pixels),
            decoders=self.decoders,
            model_helpers=self.model_helpers,
            budgets=JobBudgets(self.budgets, self.decoders, job, deadline.paused),
            sources=[],
            generate=lambda request: self.generate(request, job),
            save_checkpoint=save_checkpoint,
            allow_time_for=deadline.allow_time_for,
            checkpoints=checkpoints,
        )
        clock = StageClock()
        job_clock.set(clock)
        option_warnings = self.family.check(spec)
        try:
            async with deadline.timeout, AsyncExitStack() as stack:
                for item in spec.inputs:
                    opening = open_source(item.uri, self.objects, self.settings)
                    source = await stack.enter_async_context(opening)
                    attempt.sources.append(source)
                    # A huge file takes long to read even if nothing is said in it.
                    reading_seconds = source.size / _SLOWEST_BYTES_A_SECOND
                    deadline.allow_time_for(reading_seconds / TIMEOUT_PER_MEDIA_SECOND)
                on_inputs_fetched()
                result = await TASK_FUNCTIONS[spec.task](attempt)
                result.warnings = [*option_warnings, *result.warnings]
                for step in FINISHING_STEPS:
                    await step(attempt, result)
        except TimeoutError:
            if not deadline.timeout.expired():
                raise
            allowed = f"{spec.timeout:g} s" if spec.timeout else "the default for its length"
            message = f"The job ran for longer than {allowed}. Submit it with a larger `timeout`."
            raise PermanentFault(Code.TIMEOUT, message) from None
        result.timings = {name: round(seconds, 3) for name, seconds in clock.seconds.items()}
        return result
