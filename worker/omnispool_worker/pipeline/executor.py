"""Running one attempt at a job to its result, within its deadline."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from omnispool.errors import Code, PermanentFault
from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import QuestionAnswer, Result
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool_worker.engine.interface import Completion, EngineRequest, OnDelta
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.families.base import Family
from omnispool_worker.media.container import MediaLimits
from omnispool_worker.media.decoder.pool import Decoders
from omnispool_worker.metrics import StageClock, job_clock
from omnispool_worker.pipeline.attempt import Assignment, Attempt, HelperModels
from omnispool_worker.pipeline.budgets import JobBudgets, WorkerBudgets
from omnispool_worker.pipeline.embedding import Embedded, embed
from omnispool_worker.pipeline.entry_points import EntryPoints
from omnispool_worker.pipeline.finishing import FINISHERS
from omnispool_worker.pipeline.questions.about_transcript import ask_about_transcript
from omnispool_worker.pipeline.redaction.corrections import redact_correction
from omnispool_worker.pipeline.shots.about_parts import ask_about_parts
from omnispool_worker.pipeline.shots.reading import add_shots, read_with_shots
from omnispool_worker.pipeline.sources import S3Source, open_member, open_sources, open_version
from omnispool_worker.pipeline.task_output import TaskOutput, join_outputs
from omnispool_worker.pipeline.tasks import TASK_FUNCTIONS
from omnispool_worker.pipeline.voices.enrolling import enrol

# The default timeout is generous, because jobs share the engine. Watchdogs catch hangs sooner.
BASE_TIMEOUT_SECONDS = 3600
TIMEOUT_PER_MEDIA_SECOND = 30
_SLOWEST_BYTES_A_SECOND = 1_000_000

# A job's result, the output of a child step, or None if the job waits for its steps.
Outcome = Result | TaskOutput[Any] | QuestionAnswer | Embedded | None


class _Deadline:
    """A job's timeout. The default grows with the media's length, and a user's is fixed."""

    def __init__(self, own_seconds: float | None, seconds_used: float) -> None:
        seconds = own_seconds - seconds_used if own_seconds else BASE_TIMEOUT_SECONDS
        self.timeout = asyncio.timeout(seconds)
        self._fixed = own_seconds is not None
        self._pauses, self._seconds_left = 0, 0.0  # `_seconds_left` is used only while paused

    def allow_time_for(self, media_seconds: float) -> None:
        seconds = media_seconds * TIMEOUT_PER_MEDIA_SECOND
        if self._pauses:
            self._seconds_left += seconds
        else:
            self._move_to((self.timeout.when() or 0) + seconds)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stops the default timeout's clock while any part of the job waits behind other jobs."""
        loop = asyncio.get_running_loop()
        if not self._pauses:
            self._seconds_left = (self.timeout.when() or 0) - loop.time()
            self._move_to(None)
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._move_to(loop.time() + self._seconds_left)

    def _move_to(self, moment: float | None) -> None:
        if not self._fixed and not self.timeout.expired():
            self.timeout.reschedule(moment)


@dataclass
class PipelineExecutor:
    """Runs attempts on a job process's event loop, many at once."""

    settings: Settings
    entry: ModelEntry
    family: Family
    generate: Callable[[EngineRequest, RunningJob, OnDelta | None], Awaitable[Completion]]
    decoders: Decoders
    objects: ObjectStore
    budgets: WorkerBudgets
    model_helpers: HelperModels
    entry_points: EntryPoints = field(default_factory=EntryPoints)

    async def run(self, work: Assignment) -> Outcome:
        clock = StageClock()
        job_clock.set(clock)
        try:
            return await self._run(work, clock)
        except Exception as error:
            clock.note_stage_on(error)
            raise

    async def _run(self, work: Assignment, clock: StageClock) -> Outcome:
        spec = work.spec
        deadline = _Deadline(spec.timeout, work.seconds_used)
        adapter = self._adapter_for(spec)

        async def generate(request: EngineRequest, on_delta: OnDelta | None = None) -> Completion:
            return await self.generate(replace(request, adapter=adapter), work.job, on_delta)

        attempt = Attempt(
            work=work,
            entry=self.entry.adapted(adapter) if adapter else self.entry,
            family=self.family,
            limits=MediaLimits(self.settings.max_media_seconds, self.settings.max_frame_pixels),
            decoders=self.decoders,
            model_helpers=self.model_helpers,
            budgets=JobBudgets(self.budgets, self.decoders, work.job, deadline.paused),
            sources=[],
            generate=generate,
            allow_time_for=deadline.allow_time_for,
        )
        option_warnings = self.family.check(spec)
        try:
            async with deadline.timeout, AsyncExitStack() as stack:
                if (asked := work.transcript) and work.store_vectors:
                    return await embed(attempt, asked.result)
                if asked and asked.per:
                    return await ask_about_parts(attempt, asked.result, asked.per)
                if work.transcript:
                    result = await ask_about_transcript(attempt, work.transcript)
                else:
                    await self._open_inputs(attempt, stack)
                    work.on_inputs_fetched()
                    attempt.entry_point = await self.entry_points.find(attempt)
                    if spec.enrolment:
                        return await enrol(attempt, spec.enrolment)
                    if spec.to_redact:
                        return await redact_correction(attempt, spec.to_redact)
                    output = await _read(attempt)
                    if output is None:
                        return None
                    if work.step:
                        return output.model_copy(update={"timings": clock.seconds})
                    result = await TASK_FUNCTIONS[spec.task].conclude(attempt, output)
                    await add_shots(attempt, result, output)
                    result.timings = dict(output.timings)
                result.warnings = [*option_warnings, *result.warnings]
                for finish in FINISHERS:
                    await finish(attempt, result)
        except TimeoutError:
            if not deadline.timeout.expired():
                raise
            allowed = f"{spec.timeout:g} s" if spec.timeout else "the default for its length"
            message = f"The job ran for longer than {allowed}. Submit it with a larger `timeout`."
            raise PermanentFault(Code.TIMEOUT, message) from None
        for name in result.timings | clock.seconds:
            seconds = result.timings.get(name, 0) + clock.seconds.get(name, 0)
            result.timings[name] = round(seconds, 3)
        return result

    def _adapter_for(self, spec: JobSpec) -> str | None:
        # Skip the adapter if this worker does not run its base model. That happens when the worker
        # only merges the outputs of a split job, which needs no requests to the model.
        if spec.base_models.get(spec.model) != self.entry.name:
            return None
        if spec.model not in self.entry.adapters:
            message = (
                f"The worker of {self.entry.name} has no adapter {spec.model}. Give it the same "
                "OMNISPOOL_CATALOGUE as the API, and start it again."
            )
            raise PermanentFault(Code.UNKNOWN_MODEL, message)
        return spec.model

    async def _open_inputs(self, attempt: Attempt, stack: AsyncExitStack) -> None:
        work, wants_all = attempt.work, attempt.wanted.is_whole
        if work.step:
            attempt.sources.append(await open_version(work.step.source, self.objects))
        elif work.splitter and (shared := await work.splitter.resume()):
            attempt.sources.append(shared)
        elif work.spec.inputs and (place := work.spec.inputs[0].place):
            attempt.sources.append(await open_member(work.spec.inputs[0], place, self.objects))
        else:
            uris, room = [item.uri for item in work.spec.inputs], attempt.budgets.download_room()
            opening = open_sources(uris, self.objects, self.settings, wants_all, room)
            attempt.sources += await stack.enter_async_context(opening)
        for source in attempt.sources:
            if isinstance(source, S3Source):
                work.etags[source.version.uri] = source.version.etag
        # Extend the deadline by the time to read the inputs, which is long for a huge file even if
        # it holds no speech.
        reading_seconds = sum(source.size for source in attempt.sources) / _SLOWEST_BYTES_A_SECOND
        attempt.allow_time_for(reading_seconds / TIMEOUT_PER_MEDIA_SECOND)


async def _read(attempt: Attempt) -> TaskOutput[Any] | None:
    """Processes the media, or joins the outputs of the job's stretches.

    Returns None if the job has been split and some stretches are unfinished.
    """
    task, splitter = TASK_FUNCTIONS[attempt.spec.task], attempt.work.splitter
    if splitter and splitter.is_fully_planned:
        output = None
    elif attempt.spec.shots:
        output = await read_with_shots(attempt, task.read, task.output_type)
    else:
        output = await task.read(attempt)
    if output is not None:
        await attempt.work.recorder.close()
        return output
    outputs = await splitter.outcomes(task.output_type) if splitter else None
    if not outputs:
        return None
    whole = join_outputs(outputs, attempt.input_name(0))
    attempt.allow_time_for(whole.inputs[0].duration)
    return whole
