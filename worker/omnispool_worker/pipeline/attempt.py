"""What one attempt at a job has to work with."""

import asyncio
import hashlib
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

from omnispool.models.catalogue import HelperRole, ModelEntry
from omnispool.runtime.budgets import Held
from omnispool.schemas.requests import JobSpec
from omnispool.schemas.results import Notice, Usage, WarningCode
from omnispool.storage.uris import without_secrets
from omnispool_worker.engine.interface import Completion, EngineRequest
from omnispool_worker.engine.request_scheduler import current_window
from omnispool_worker.families.base import Family
from omnispool_worker.helper_models.messages import Command, Weights
from omnispool_worker.media.container import MediaLimits, MediaName
from omnispool_worker.media.decoder.pool import Decoders, Source
from omnispool_worker.metrics import stage
from omnispool_worker.pipeline.budgets import JobBudgets


class WindowOutcome(BaseModel):
    """Holds what came of one window. It is what a checkpoint stores."""

    notices: list[Notice] = []
    usage: Usage = Usage()

    def count(self, completion: Completion, audio_seconds: float = 0) -> None:
        """Adds one request to the usage."""
        if completion.unknown_tokens:
            message = f"{completion.unknown_tokens} token(s) of output are not in the vocabulary."
            self.notices.append(Notice(code=WarningCode.UNKNOWN_TOKENS, message=message))
        self.usage += Usage(
            prompt_tokens=completion.prompt_tokens,
            completion_tokens=len(completion.token_ids),
            engine_requests=1,
            audio_seconds=audio_seconds,
        )


P = TypeVar("P", bound=WindowOutcome)
T = TypeVar("T")


class HelperModels(Protocol):
    """This is the worker's `ModelHelpers`, or a way to them from another process."""

    async def weights(self, role: HelperRole) -> Weights:
        """Returns the model for a role."""

    async def call(self, command: Command) -> Any:
        """Returns a helper's answer."""


@dataclass
class Attempt:
    """Holds everything that a task or a finishing step may use."""

    spec: JobSpec
    entry: ModelEntry
    family: Family
    limits: MediaLimits
    decoders: Decoders
    model_helpers: HelperModels
    budgets: JobBudgets
    sources: list[Source]  # one for each input
    generate: Callable[[EngineRequest], Awaitable[Completion]]
    save_checkpoint: Callable[[str, dict[str, Any], float], Awaitable[None]]
    allow_time_for: Callable[[float], None]  # told of each stretch of media, in seconds
    checkpoints: dict[str, dict[str, Any]] = field(default_factory=dict)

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
            label = without_secrets(item.uri)
            path = item.uri if item.uri.startswith("s3://") else unquote(urlsplit(item.uri).path)
        return MediaName(label, PurePosixPath(path.strip()).suffix.lower().removeprefix("."))


def window_key(*contents: Any) -> str:
    """Names a checkpoint by content, so that it is never applied to a file that has changed."""
    digest = hashlib.blake2b(digest_size=16)
    for content in contents:
        digest.update(content.tobytes() if hasattr(content, "tobytes") else repr(content).encode())
    return digest.hexdigest()


class WindowRunner(Generic[P]):
    """Works on a job's windows side by side, and saves each as it is finished."""

    def __init__(self, attempt: Attempt, kind: type[P], group: asyncio.TaskGroup) -> None:
        self.tasks: list[asyncio.Task[P]] = []
        self._attempt, self._kind, self._group = attempt, kind, group
        self._unreported: deque[tuple[int, float]] = deque()
        self._finished: set[int] = set()
        self._progress = 0.0

    def add(
        self, key: str | None, progress: float, memory: Held, work: Callable[[], Awaitable[P]]
    ) -> None:
        """Starts a window, and releases `memory` once it is done. Without a key it is not saved."""
        try:
            task = self._group.create_task(self._run(len(self.tasks), key, work))
        except RuntimeError:  # another window has just failed
            memory.release()
            raise
        task.add_done_callback(lambda _: memory.release())
        self._unreported.append((len(self.tasks), progress))
        self.tasks.append(task)

    async def _run(self, index: int, key: str | None, work: Callable[[], Awaitable[P]]) -> P:
        current_window.set(str(index))
        saved = self._attempt.checkpoints.pop(key, None) if key else None
        outcome = await work() if saved is None else self._kind.model_validate(saved)
        self._finished.add(index)
        # Progress is the point up to which everything is done. Only the end makes it 1.
        while self._unreported and self._unreported[0][0] in self._finished:
            self._progress = max(self._progress, min(0.99, self._unreported.popleft()[1]))
        if key and saved is None:
            await self._attempt.save_checkpoint(
                key, outcome.model_dump(mode="json"), self._progress
            )
        return outcome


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
