"""Running a job's windows side by side, and passing their segments on in order."""

import asyncio
import hashlib
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from omnispool.runtime.budgets import Held
from omnispool.schemas.results import Segment
from omnispool_worker.engine.request_scheduler import current_window
from omnispool_worker.pipeline.attempt import WindowOutcome
from omnispool_worker.pipeline.recorder import Recorder

P = TypeVar("P", bound=WindowOutcome)


def window_key(*contents: Any) -> str:
    """Names a checkpoint by content, so that it is never applied to a file that has changed."""
    digest = hashlib.blake2b(digest_size=16)
    for content in contents:
        digest.update(content.tobytes() if hasattr(content, "tobytes") else repr(content).encode())
    return digest.hexdigest()


@dataclass
class _Window(Generic[P]):
    progress: float
    release: Callable[[P], Awaitable[list[Segment]]]
    outcome: P | None = None


async def _never(_index: int, _outcome: WindowOutcome) -> bool:
    return False


class WindowRunner(Generic[P]):
    """Runs each window as a task, and saves it as soon as it is finished."""

    def __init__(
        self,
        recorder: Recorder,
        kind: type[P],
        group: asyncio.TaskGroup,
        is_deferred: Callable[[int, P], Awaitable[bool]] = _never,
    ) -> None:
        """`is_deferred` says whether a finished window is left to a later attempt.

        Such a window is not saved, and streamed text and progress stop just before it.
        """
        self._is_deferred = is_deferred
        self.tasks: list[asyncio.Task[P]] = []
        self._recorder, self._kind, self._group = recorder, kind, group
        self._unreleased: deque[_Window[P]] = deque()
        self._releasing = asyncio.Lock()
        self._progress = 0.0

    def add(
        self,
        key: str | None,
        progress: float,
        memory: Held,
        work: Callable[[], Awaitable[P]],
        release: Callable[[P], Awaitable[list[Segment]]],
    ) -> None:
        """Starts a task that runs `work` for one window, and releases `memory` when it ends.

        The outcome is checkpointed under `key`, unless that is None. Once this window and all
        earlier ones are done, `release` is called with the outcome, and returns the segments that
        are final.
        """
        window = _Window(progress, release)
        try:
            task = self._group.create_task(self._run(len(self.tasks), key, work, window))
        except RuntimeError:  # another window has just failed
            memory.release()
            raise
        task.add_done_callback(lambda _: memory.release())
        self._unreleased.append(window)
        self.tasks.append(task)

    async def _run(
        self, index: int, key: str | None, work: Callable[[], Awaitable[P]], window: _Window[P]
    ) -> P:
        current_window.set(str(index))
        saved = self._recorder.checkpoints.pop(key, None) if key else None
        outcome = await work() if saved is None else self._kind.model_validate(saved)
        if await self._is_deferred(index, outcome):
            return outcome
        if key and saved is None and outcome.is_worth_saving:
            self._recorder.add_window(key, outcome.model_dump(mode="json"))
        window.outcome = outcome
        await self._release_in_order()
        await self._recorder.save(self._progress)
        return outcome

    async def _release_in_order(self) -> None:
        async with self._releasing:
            while self._unreleased and (outcome := self._unreleased[0].outcome) is not None:
                window = self._unreleased.popleft()
                self._recorder.add_segments(await window.release(outcome))
                # Progress covers only the unbroken run of finished windows. It stays below 1 until
                # the job has its result.
                self._progress = max(self._progress, min(0.99, window.progress))
