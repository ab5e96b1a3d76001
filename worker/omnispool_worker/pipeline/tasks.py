"""The table of tasks as the worker runs them. `omnispool.jobs.tasks` has what each may be given."""

from collections.abc import Awaitable, Callable

from omnispool.schemas.requests import Task
from omnispool.schemas.results import Result
from omnispool_worker.pipeline.attempt import Attempt
from omnispool_worker.pipeline.questions.task import ask
from omnispool_worker.pipeline.transcription.task import transcribe

TASK_FUNCTIONS: dict[Task, Callable[[Attempt], Awaitable[Result]]] = {
    "transcribe": transcribe,
    "translate": transcribe,
    "ask": ask,
}
