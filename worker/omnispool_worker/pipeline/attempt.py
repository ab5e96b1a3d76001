"""The inputs and services that one attempt at a step works with."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, Literal, Protocol, TypeVar
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

from omnispool.embeddings.passages import Passage
from omnispool.jobs.model_choice import models_to_move_to
from omnispool.models.catalogue import Catalogue, HelperRole, ModelEntry
from omnispool.schemas.requests import JobSpec, Preset
from omnispool.schemas.results import Notice, Result, Usage, WarningCode
from omnispool.storage.uris import without_secrets
from omnispool.store.jobs.drafts import Addition
from omnispool.text import counted, path_in_folder
from omnispool.voiceprints import Voiceprint
from omnispool_worker.engine.interface import Completion, EngineRequest, OnDelta
from omnispool_worker.engine.request_scheduler import RunningJob
from omnispool_worker.families.base import Family
from omnispool_worker.helper_models.messages import Command, Weights
from omnispool_worker.media.container import MediaLimits, MediaName
from omnispool_worker.media.decoder.pool import Decoders
from omnispool_worker.media.stretches import Splitting, Stretch
from omnispool_worker.media.time_range import EntryPoint, TimeRange
from omnispool_worker.metrics import stage
from omnispool_worker.pipeline.budgets import JobBudgets
from omnispool_worker.pipeline.recorder import Recorder
from omnispool_worker.pipeline.shots.pictures import PictureStore
from omnispool_worker.pipeline.sources import FileSource, S3Source
from omnispool_worker.pipeline.splitter import Splitter, StretchStep


class WindowOutcome(BaseModel):
    """The outcome of one window, which is saved as a checkpoint."""

    notices: list[Notice] = []
    usage: Usage = Usage()

    @property
    def is_worth_saving(self) -> bool:
        """Says whether a later attempt may skip the window, whichever model it runs on."""
        return True

    def count(self, completion: Completion, audio_seconds: float = 0) -> None:
        """Adds an engine request to the usage, and warns of any unknown tokens in its output."""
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
    """The interface shared by `ModelHelpers` and its proxy in a job process."""

    async def weights(self, role: HelperRole) -> Weights:
        """Returns the weights of the helper model with this role."""

    async def call(self, command: Command) -> Any:
        """Runs the command in a helper's process, and returns the answer."""


class Generate(Protocol):
    async def __call__(self, request: EngineRequest, on_delta: OnDelta | None = None) -> Completion:
        """Runs one request in the engine, when it is the job's turn."""


class StoreVectors(Protocol):
    async def __call__(
        self, weights: str, first: int, embedded: list[tuple[Passage, list[float]]], is_last: bool
    ) -> None:
        """Stores some vectors, numbered from `first`. `weights` names the model that made them."""


async def _accept_proposal(_name: str, proposal: str | None) -> str | None:
    return proposal


async def _nothing_deployed() -> tuple[list[str], Catalogue]:
    return [], Catalogue()


async def _no_voices() -> dict[str, Voiceprint]:
    return {}


def _nowhere_to_store(_artifact: str, _file: IO[bytes]) -> str:
    raise RuntimeError("This attempt was given no place for its sound.")


@dataclass(frozen=True)
class AskedTranscript:
    result: Result
    preset: Preset | None = None
    per: Literal["shot"] | float | None = None


@dataclass(frozen=True)
class Assignment:
    """The work of one attempt, and the callbacks through which it reports.

    At most one of three fields is set: `splitter` for media that may be split, `step` for one
    stretch of a split job, or `transcript` for a transcript to ask about or to embed.
    """

    spec: JobSpec
    job: RunningJob
    recorder: Recorder
    splitter: Splitter | None = None
    step: StretchStep | None = None
    transcript: AskedTranscript | None = None
    seconds_used: float = 0  # how much of the job's `timeout` has already passed
    # Takes a name and a proposed value, and returns the first value that any step of the job
    # proposed under that name. This lets all stretches use one language, for example.
    get_or_set_shared_value: Callable[[str, str | None], Awaitable[str | None]] = _accept_proposal
    # Returns the names of the deployed models, and the catalogue.
    find_models: Callable[[], Awaitable[tuple[list[str], Catalogue]]] = _nothing_deployed
    on_inputs_fetched: Callable[[], None] = lambda: None
    # The ETag of each S3 input, by URI. The attempt fills this in when it opens its inputs.
    etags: dict[str, str] = field(default_factory=dict)
    on_decoded: Callable[[], None] = lambda: None
    # Uploads an artifact, given its name and content, and returns its S3 URI. The call blocks.
    store_audio: Callable[[str, IO[bytes]], str] = _nowhere_to_store
    pictures: PictureStore | None = None
    # Returns the owner's enrolled voices, by name.
    load_voices: Callable[[], Awaitable[dict[str, Voiceprint]]] = _no_voices
    store_vectors: StoreVectors | None = None  # only in an embedding step
    add_to_draft: Callable[[Addition], None] = lambda _addition: None

    async def find_other_models(self) -> list[ModelEntry]:
        """Returns the models to which the step may move if its own model lacks a language."""
        if self.spec.model_was_named is not False:
            return []
        return models_to_move_to(self.spec, *await self.find_models())


@dataclass
class Attempt:
    """Everything that a task or a finisher may use."""

    work: Assignment
    entry: ModelEntry
    family: Family
    limits: MediaLimits
    decoders: Decoders
    model_helpers: HelperModels
    budgets: JobBudgets
    sources: list[S3Source | FileSource]  # one for each input
    generate: Generate
    # Extends the job's deadline by the time allowed for processing the given seconds of media.
    allow_time_for: Callable[[float], None]
    # In a file with no index for seeking, decoding can begin here, just before the job's `start`.
    entry_point: EntryPoint | None = None

    @property
    def spec(self) -> JobSpec:
        return self.work.spec

    @property
    def pictures(self) -> PictureStore:
        if self.work.pictures is None:
            raise RuntimeError("This attempt was given no place for its pictures.")
        return self.work.pictures

    @property
    def wanted(self) -> TimeRange:
        if step := self.work.step:
            return step.stretch.wanted
        return TimeRange(self.spec.start or 0, self.spec.end, self.entry_point)

    @property
    def opens_the_job(self) -> bool:
        """Whether this attempt's range includes the start of the job's range."""
        return self.wanted.start == (self.spec.start or 0)

    @property
    def known_stretch(self) -> Stretch | None:
        """This step's stretch, or else the last one that has been planned for the job."""
        planned = self.work.splitter.planned if self.work.splitter else []
        step = self.work.step or (planned[-1] if planned else None)
        return step.stretch if step else None

    async def splitting(self) -> Splitting | None:
        """Returns how to split the job, or None. A job with checkpoints stays whole."""
        splitter = self.work.splitter
        if splitter is None or self.work.recorder.checkpoints:
            return None
        return await splitter.splitting(self.sources[0].size)

    async def add_step(self, stretch: Stretch) -> None:
        """Queues a step that transcribes this stretch of the first input."""
        if self.work.splitter:
            await self.work.splitter.add(stretch, self.sources[0])

    async def ask_model_helper(self, stage_name: str, command: Command) -> Any:
        """Calls a helper model, and counts the wait toward the named stage."""
        with stage(stage_name):
            return await self.budgets.use_model_helper(partial(self.model_helpers.call, command))

    def input_name(self, index: int) -> MediaName:
        """Returns an input's name for messages, without any secrets in its URL."""
        item = self.spec.inputs[index]
        if item.filename is not None:
            label, path = repr(item.filename), item.filename
        else:
            label = path_in_folder(item.uri) or without_secrets(item.uri)
            path = item.uri if item.uri.startswith("s3://") else unquote(urlsplit(item.uri).path)
        return MediaName(label, PurePosixPath(path.strip()).suffix.lower().removeprefix("."))


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """An asyncio.TaskGroup that raises its first error instead of an ExceptionGroup."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def all_of(work: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    """Runs the coroutines concurrently, and cancels the rest if one fails."""
    if len(work) == 1:
        return [await work[0]]
    async with task_group() as group:
        tasks = [group.create_task(each) for each in work]
    return [task.result() for task in tasks]
