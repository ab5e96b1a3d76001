from typing import Literal

import pytest
from pydantic import BaseModel

from omnispool.jobs.options import ValueKind, _kind_of
from omnispool.jobs.tasks import TASKS, decide_task
from omnispool.jobs.validation import fields_from_text
from omnispool.schemas.requests import StopStrings
from omnispool_worker.pipeline.tasks import TASK_FUNCTIONS


class Question(BaseModel):
    prompt: str


@pytest.mark.parametrize(
    ("annotation", "kind"),
    [
        (str | None, ValueKind.TEXT),
        (Literal["a", "b"] | None, ValueKind.CHOICE),
        (bool, ValueKind.FLAG),
        (int | None, ValueKind.INTEGER),
        (float | None, ValueKind.NUMBER),
        (StopStrings | None, ValueKind.TEXT_LIST),
        (list[Literal["name", "number"]], ValueKind.TEXT_LIST),
        (dict[str, str], ValueKind.JSON),
        (list[Question] | None, ValueKind.JSON),
    ],
)
def test_an_options_type_decides_how_it_is_written(annotation, kind):
    assert _kind_of(annotation) is kind


@pytest.mark.parametrize(("text", "value"), [("a, b", ["a, b"]), ('["a", "b"]', ["a", "b"])])
def test_a_list_in_a_form_is_json_or_one_string(text, value):
    assert fields_from_text({"stop": text, "hint": ""}) == {"stop": value}


@pytest.mark.parametrize(
    ("named", "prompt", "task"),
    [(None, None, "translate"), (None, "Why?", "ask"), ("transcribe", "Why?", "transcribe")],
)
def test_a_prompt_means_ask_unless_a_task_is_named(named, prompt, task):
    assert decide_task({"task": named, "prompt": prompt}, default="translate") == task


def test_the_worker_can_run_every_task_that_is_admitted():
    # A job of the task `embed` is only its child steps.
    assert {*TASK_FUNCTIONS, "embed"} == TASKS.keys()
