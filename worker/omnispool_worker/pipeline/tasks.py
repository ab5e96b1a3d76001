"""The functions that run each task. `omnispool.jobs.tasks` declares the tasks' options."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from omnispool.schemas.requests import Task
from omnispool.schemas.results import Result
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.questions import task as questions
from omnispool_worker.pipeline.questions.sampling import Answer
from omnispool_worker.pipeline.task_output import TaskOutput
from omnispool_worker.pipeline.transcription import task as transcription
from omnispool_worker.pipeline.transcription.merging import WindowTranscript


@dataclass(frozen=True)
class TaskFunctions:
    """A task's two halves. If a job is split, its stretches run `read` and its join `conclude`."""

    # `read` returns None if it has split the job.
    read: Callable[[Attempt], Awaitable[TaskOutput[Any] | None]]
    conclude: Callable[[Attempt, Any], Awaitable[Result]]
    output_type: type[TaskOutput[Any]]


_TRANSCRIPTION = TaskFunctions(
    transcription.read, transcription.conclude, TaskOutput[WindowTranscript]
)
TASK_FUNCTIONS: dict[Task, TaskFunctions] = {
    "transcribe": _TRANSCRIPTION,
    "translate": _TRANSCRIPTION,
    "ask": TaskFunctions(questions.read, questions.conclude, TaskOutput[Answer]),
}
