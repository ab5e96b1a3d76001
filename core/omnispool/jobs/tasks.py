"""The table of tasks, and which one a request means."""

from dataclasses import dataclass

from omnispool.schemas.requests import Task


@dataclass(frozen=True)
class TaskRules:
    """Says what a job with this task may and must be given."""

    needs_prompt: bool = False
    takes_several_inputs: bool = False
    takes_images: bool = False
    can_split_channels: bool = False


TASKS: dict[Task, TaskRules] = {
    "transcribe": TaskRules(can_split_channels=True),
    "translate": TaskRules(can_split_channels=True),
    "ask": TaskRules(needs_prompt=True, takes_several_inputs=True, takes_images=True),
}


def decide_task(named: Task | None, prompt: str | None, default: Task = "transcribe") -> Task:
    """Returns the task that a request names. If it names none, a prompt means `ask`."""
    if named:
        return named
    return "ask" if prompt else default
