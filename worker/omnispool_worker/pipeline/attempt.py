"""What one attempt at a job has to work with."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, Protocol, TypeVar
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

from omnispool.models.catalogue import HelperRole, ModelEntry
from omnispool.schemas.requests import JobSpec, Preset
from omnispool.schemas.results import Notice, Result, Usage, WarningCode
from omnispool.storage.uris import without_secrets
from omnispool.text import counted, path_in_folder
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.families.base import Family
from omnispool_worker.helper_models.messages import Command, Weights
from omnispool_worker.media.container import MediaLimits, MediaName
from omnispool_worker.media.decoder.pool import Decoders
from omnispool_worker.media.stretches import Splitting, Stretch
from omnispool_worker.media.time_range import TimeRange
from omnispool_worker.metrics import stage
from omnispool_worker.pipeline.budgets import JobBudgets
from omnispool_worker.pipeline.recorder import Recorder
from omnispool_worker.pipeline.sources import FileSource, S3Source
from omnispool_worker.pipeline.splitter import Splitter, StretchStep


class WindowOutcome(BaseModel):
    """Holds what came of one window. It is what a checkpoint stores."""

    notices: list[Notice] = []
    usage: Usage = Usage()

    def count(self, completion: Completion, audio_seconds: float = 0) -> None:
        """Adds one request to the usage."""
        if completion.unknown_tokens:
            message = (
                f"The vocabulary lacks {counted(completion.unknown_tokens, 'token')} of output."
            )
            self.notices.append(Notice(code=WarningCode.UNKNOWN_TOKENS, message=message))
        self.usage += Usage(
            prompt_tokens=completion.prompt_tokens,
            completion_tokens=len(completion.token_ids),
            engine_requests=1,
            audio_seconds=audio_seconds,
            cached_tokens=completion.cached_tokens,
        )


T = TypeVar("T")


class HelperModels(Protocol):
    """This is the worker's `ModelHelpers`, or a way to them from another process."""

    async def weights(self, role: HelperRole) -> Weights:
        """Returns the model for a role."""

    async def call(self, command: Command) -> Any:
        """Returns a helper's answer."""


async def _keep_own(_name: str, proposal: str | None) -> str | None:
    return proposal


def _nowhere_to_store(_file: IO[bytes]) -> str:
    raise RuntimeError("This attempt was given no place for its sound.")


@dataclass(frozen=True)
class AskedTranscript:
    """Holds what a text model is asked about."""

    result: Result
    preset: Preset | None = None


@dataclass(frozen=True)
class Assignment:
    """Says what an attempt is to do, and whom it tells.

    It has at most one of a splitter, a step and a transcript.
    """

    spec: JobSpec
    job: RunningJob
    recorder: Recorder
    splitter: Splitter | None = None
    step: StretchStep | None = None
    transcript: AskedTranscript | None = None
    seconds_used: float = 0  # of the job's own `timeout`
    # Gives the value under a name that all of a job's steps use, from this attempt's proposal.
    agree: Callable[[str, str | None], Awaitable[str | None]] = _keep_own
    on_inputs_fetched: Callable[[], None] = lambda: None
    etags: dict[str, str] = field(default_factory=dict)  # of the objects it has opened, by URI
    on_decoded: Callable[[], None] = lambda: None
    store_audio: Callable[[IO[bytes]], str] = _nowhere_to_store  # blocks, and gives the URI


@dataclass
class Attempt:
    """Holds everything that a task or a finishing step may use."""

    work: Assignment
    entry: ModelEntry
    family: Family
    limits: MediaLimits
    decoders: Decoders
    model_helpers: HelperModels
    budgets: JobBudgets
    sources: list[S3Source | FileSource]  # one for each input
    generate: Callable[[EngineRequest], Awaitable[Completion]]
    allow_time_for: Callable[[float], None]  # told of each stretch of media, in seconds

    @property
    def spec(self) -> JobSpec:
        """Gives the job's request."""
        return self.work.spec

    @property
    def wanted(self) -> TimeRange:
        """Gives the range that this attempt reads."""
        step = self.work.step
        return step.stretch.wanted if step else TimeRange(self.spec.start or 0, self.spec.end)

    @property
    def opens_the_job(self) -> bool:
        """Says whether the job's first words are in this attempt's range."""
        return self.wanted.start == (self.spec.start or 0)

    @property
    def known_stretch(self) -> Stretch | None:
        """Gives this step's stretch, or the last that an earlier attempt at the job planned."""
        planned = self.work.splitter.planned if self.work.splitter else []
        step = self.work.step or (planned[-1] if planned else None)
        return step.stretch if step else None

    async def splitting(self) -> Splitting | None:
        """Says how the job may be split. One that has been begun whole is left so."""
        splitter = self.work.splitter
        if splitter is None or self.work.recorder.checkpoints:
            return None
        return await splitter.splitting(self.sources[0].size)

    async def add_step(self, stretch: Stretch) -> None:
        """Has a step read this stretch of the first input."""
        if self.work.splitter:
            await self.work.splitter.add(stretch, self.sources[0])

    async def ask_model_helper(self, stage_name: str, command: Command) -> Any:
        """Returns a helper's answer, and counts the wait for it toward this stage."""
        with stage(stage_name):
            return await self.budgets.use_model_helper(partial(self.model_helpers.call, command))

    def input_name(self, index: int) -> MediaName:
        """Returns an input's name, without secrets."""
        item = self.spec.inputs[index]
        if item.filename is not None:
            label, path = repr(item.filename), item.filename
        else:
            label = path_in_folder(item.uri) or without_secrets(item.uri)
            path = item.uri if item.uri.startswith("s3://") else unquote(urlsplit(item.uri).path)
        return MediaName(label, PurePosixPath(path.strip()).suffix.lower().removeprefix("."))


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """Gives a task group that raises its first error as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def all_of(work: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    """Runs these side by side, and stops them all if one fails."""
    if len(work) == 1:
        return [await work[0]]
    async with task_group() as group:
        tasks = [group.create_task(each) for each in work]
    return [task.result() for task in tasks]
