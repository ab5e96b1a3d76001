"""Which models can do a job, and which of them gets a job that names none."""

import json
from collections.abc import Iterable, Iterator, Sequence

from pydantic_core import to_jsonable_python

from omnispool.errors import Code, Refusal
from omnispool.jobs.options import JOB_OPTIONS
from omnispool.jobs.tasks import TASKS
from omnispool.models.catalogue import Catalogue, ModelEntry
from omnispool.models.languages import LANGUAGES
from omnispool.schemas.requests import JobOptions, JobSpec, Task

_ASK_BY_TEXT = "To ask a text model about a recording's transcript, use `questions`."


def default_model(task: Task, deployed: Sequence[str], catalogue: Catalogue) -> str | None:
    """Returns the first deployed model that can do the task on audio, video or pictures."""
    return next((entry.name for entry in _deployed_for(task, deployed, catalogue)), None)


def choose_model(
    task: Task, options: JobOptions, inputs: int, deployed: Sequence[str], catalogue: Catalogue
) -> ModelEntry:
    """Returns the named model, or else the first deployed one that can do all of the job.

    If none can, it returns the task's default, and `check_model_suits` says what that one lacks.
    """
    if options.model is not None:
        return _named_model(task, options.model, catalogue)
    if candidates := _deployed_for(task, deployed, catalogue):
        return (_those_that_suit(candidates, task, options, inputs) or candidates)[0]
    message = (
        f"No model of this deployment can `{task}` with media. Start a worker for one of "
        f"these, or name it in `model`: {', '.join(_models_for_media(task, catalogue))}."
    )
    message += f" {_ASK_BY_TEXT}" if task == "ask" else ""
    raise Refusal(Code.UNSUPPORTED_TASK, message, param="task")


def models_to_move_to(
    spec: JobSpec, deployed: Sequence[str], catalogue: Catalogue
) -> list[ModelEntry]:
    """Returns the deployed models that may take speech which the job's own model cannot write.

    They are of another family, since a family may be unable to keep to the job's `language`.
    """
    family = catalogue.find(spec.model).family
    candidates = [
        entry
        for entry in _deployed_for(spec.task, deployed, catalogue)
        if entry.family != family and (spec.language or entry.detects_language)
    ]
    return _those_that_suit(candidates, spec.task, spec, len(spec.inputs))


def check_model_suits(entry: ModelEntry, task: Task, options: JobOptions, inputs: int) -> None:
    """Refuses a job that asks for more than this model can do. Its languages must be codes."""
    for refusal in _shortcomings(entry, task, options, inputs):
        raise refusal


def knows(entry: ModelEntry, languages: Iterable[str]) -> bool:
    """Says whether a model has all of these languages, as far as the catalogue tells."""
    return entry.languages is None or set(languages) <= set(entry.languages)


def advice_on_language(model_was_named: bool) -> str:
    """Returns the remedy for a language that a job's model lacks."""
    if model_was_named:
        return "Leave `model` out, or name a model that has it, such as a Whisper."
    return "Deploy a model that has it, such as a Whisper."


def _models_for_media(task: Task, catalogue: Catalogue) -> list[str]:
    return [n for n, e in catalogue.items() if task in e.tasks and not e.reads_transcripts]


def _deployed_for(task: Task, deployed: Sequence[str], catalogue: Catalogue) -> list[ModelEntry]:
    able = _models_for_media(task, catalogue)
    return [catalogue[name] for name in deployed if name in able]


def _named_model(task: Task, name: str, catalogue: Catalogue) -> ModelEntry:
    entry = catalogue.find(name)
    if entry.reads_transcripts:
        message = f"{name} takes no media. {_ASK_BY_TEXT}"
        raise Refusal(Code.UNSUPPORTED_TASK, message, param="model")
    if task not in entry.tasks:
        advice = "To give names and terms to expect, use `hint`. " if task == "ask" else ""
        able = ", ".join(_models_for_media(task, catalogue))
        message = f"{name} cannot `{task}`. {advice}These can: {able}."
        raise Refusal(Code.UNSUPPORTED_TASK, message, param="task")
    return entry


def _those_that_suit(
    entries: list[ModelEntry], task: Task, options: JobOptions, inputs: int
) -> list[ModelEntry]:
    return [entry for entry in entries if not any(_shortcomings(entry, task, options, inputs))]


def _shortcomings(
    entry: ModelEntry, task: Task, options: JobOptions, inputs: int
) -> Iterator[Refusal]:
    most = entry.max_inputs if TASKS[task].takes_several_inputs else 1
    if inputs > most:
        limit = "one input" if most == 1 else f"at most {most} inputs"
        message = f"`{task}` on {entry.name} takes {limit}, not {inputs}. Send more jobs."
        yield Refusal(Code.INVALID_REQUEST, message, param="inputs")
    yield from _reserved_texts(entry, options)
    if options.languages and not entry.detects_language:
        message = f"{entry.name} does not detect the language, so it takes `language` only."
        yield Refusal(Code.INVALID_REQUEST, message, param="languages")
    for code in filter(None, [options.language, *(options.languages or [])]):
        if not knows(entry, [code]):
            message = (
                f"{entry.name} does not know {LANGUAGES[code]}. "
                f"{advice_on_language(options.model is not None)} "
                f"{entry.name} knows: {', '.join(entry.languages or ())}."
            )
            param = "language" if code == options.language else "languages"
            yield Refusal(Code.UNKNOWN_LANGUAGE, message, param=param)


def _reserved_texts(entry: ModelEntry, options: JobOptions) -> Iterator[Refusal]:
    for name, option in JOB_OPTIONS.items():
        value = getattr(options, name)
        if not (value and option.rules.reaches_prompt):
            continue
        text = value if isinstance(value, str) else json.dumps(to_jsonable_python(value))
        for pattern in entry.reserved:
            if found := pattern.search(text):
                message = (
                    f"`{name}` holds {found[0][:60]!r}, which {entry.name} would take as a control "
                    "token. Remove it: media is placed in the prompt for you."
                )
                yield Refusal(Code.RESERVED_TEXT, message, param=name)
