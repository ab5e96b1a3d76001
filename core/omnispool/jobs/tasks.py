"""The table of tasks, and which one a request means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from omnispool.schemas.requests import Task


@dataclass(frozen=True)
class TaskRules:
    needs_prompt: bool = False
    takes_several_inputs: bool = False
    takes_images: bool = False
    can_split_channels: bool = False


TASKS: dict[Task, TaskRules] = {
    "transcribe": TaskRules(can_split_channels=True),
    "translate": TaskRules(can_split_channels=True),
    "ask": TaskRules(needs_prompt=True, takes_several_inputs=True, takes_images=True),
    "embed": TaskRules(),
}


def decide_task(fields: Mapping[str, Any], default: Task = "transcribe") -> Task:
    """Returns the job's `task`, or else `ask` if it has a prompt or messages, or else `default`."""
    named: Task | None = fields.get("task")
    return named or ("ask" if fields.get("prompt") or fields.get("messages") else default)
