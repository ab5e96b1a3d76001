"""Which models can do a job, and which of them gets a job that names none."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence

from pydantic_core import to_jsonable_python

from omnispool.errors import Code, Refusal
from omnispool.jobs.answer_options import must_call_a_tool
from omnispool.jobs.model_advice import advice_on_models, find_model
from omnispool.jobs.options import JOB_OPTIONS
from omnispool.jobs.questions import text_models
from omnispool.jobs.tasks import TASKS
from omnispool.models.catalogue import Catalogue, ModelEntry
from omnispool.models.languages import LANGUAGES
from omnispool.schemas.requests import JobOptions, JobSpec, Task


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
        return _named_model(task, options.model, options, inputs, deployed, catalogue)
    if candidates := _deployed_for(task, deployed, catalogue):
        return (_those_that_suit(candidates, task, options, inputs) or candidates)[0]
    message = _advice_on_task(task, options, inputs, deployed, catalogue)
    raise Refusal(Code.UNSUPPORTED_TASK, message, param="task")


def models_to_move_to(
    spec: JobSpec, deployed: Sequence[str], catalogue: Catalogue
) -> list[ModelEntry]:
    """Returns the deployed models that could take over if the job's model lacks the language.

    Models of the same family are left out, since a whole family may ignore the `language` option.
    """
    family = catalogue.find(spec.model).family
    candidates = [
        entry
        for entry in _deployed_for(spec.task, deployed, catalogue)
        if entry.family != family and (spec.language or entry.detects_language)
    ]
    return _those_that_suit(candidates, spec.task, spec, len(spec.inputs))


def check_model_suits(
    entry: ModelEntry,
    task: Task,
    options: JobOptions,
    inputs: int,
    deployed: Sequence[str],
    catalogue: Catalogue,
) -> None:
    """Refuses a job that asks for more than this model can do.

    The languages in `options` must already be normalised to codes.
    """
    for refusal in _shortcomings(entry, task, options, inputs):
        if refusal.code == Code.UNKNOWN_LANGUAGE:
            advice = advice_on_languages(task, options, inputs, (), deployed, catalogue)
            known = f" {entry.name} knows: {', '.join(entry.languages)}." if entry.languages else ""
            raise Refusal(refusal.code, f"{refusal.message} {advice}{known}", param=refusal.param)
        raise refusal


def knows(entry: ModelEntry, languages: Iterable[str]) -> bool:
    """Says whether a model has all of these languages, as far as the catalogue tells."""
    return all(
        code not in entry.missing_languages and (entry.languages is None or code in entry.languages)
        for code in languages
    )


def models_that_suit(
    task: Task, options: JobOptions, inputs: int, catalogue: Catalogue
) -> list[ModelEntry]:
    """Returns the models for media that could do all of a job, whether or not they are deployed."""
    return _those_that_suit(_models_for_media(task, catalogue), task, options, inputs)


def advice_on_languages(
    task: Task,
    options: JobOptions,
    inputs: int,
    heard: Collection[str],
    deployed: Sequence[str],
    catalogue: Catalogue,
) -> str:
    """Says which models know the languages that the job names and those `heard` in its input."""
    # A model without language detection has no list of languages in the catalogue, so it may not
    # know this one. Suggest it only if it is already deployed.
    able = [
        entry
        for entry in models_that_suit(task, options, inputs, catalogue)
        if knows(entry, heard) and (entry.detects_language or entry.name in deployed)
    ]
    return advice_on_models(able, deployed, "do this job")


def _models_for_media(task: Task, catalogue: Catalogue) -> list[ModelEntry]:
    return [e for e in catalogue.values() if task in e.tasks and not e.reads_transcripts]


def _deployed_for(task: Task, deployed: Sequence[str], catalogue: Catalogue) -> list[ModelEntry]:
    able = {entry.name: entry for entry in _models_for_media(task, catalogue)}
    return [able[name] for name in deployed if name in able]


def _named_model(
    task: Task,
    name: str,
    options: JobOptions,
    inputs: int,
    deployed: Sequence[str],
    catalogue: Catalogue,
) -> ModelEntry:
    entry = find_model(name, deployed, catalogue, "model")
    if task in entry.tasks and not entry.reads_transcripts:
        return entry
    advice = _advice_on_task(task, options, inputs, deployed, catalogue)
    if entry.reads_transcripts:
        raise Refusal(Code.UNSUPPORTED_TASK, f"{name} takes no media. {advice}", param="model")
    on_hints = "To give names and terms to expect, use `hint`. " if task == "ask" else ""
    raise Refusal(
        Code.UNSUPPORTED_TASK, f"{name} cannot `{task}`. {on_hints}{advice}", param="task"
    )


def _advice_on_task(
    task: Task, options: JobOptions, inputs: int, deployed: Sequence[str], catalogue: Catalogue
) -> str:
    # If no model suits all of the job's options, suggest every model that can do the task. The
    # unsuitable option is reported once the user has chosen a model.
    able = models_that_suit(task, options, inputs, catalogue) or _models_for_media(task, catalogue)
    advice = advice_on_models(able, deployed, f"`{task}` with media")
    if task != "ask":
        return advice
    is_there = any(entry.name in deployed for entry in text_models(catalogue))
    text_model = "a text model" if is_there else "a text model, of which none is deployed"
    return f"{advice} To ask about a recording's transcript, use `questions` and {text_model}."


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
    if must_call_a_tool(options) and not entry.tool_parser:
        message = f"{entry.name} cannot call tools, so `tool_choice` may only be `auto` or `none`."
        yield Refusal(Code.UNSUPPORTED_OPTION, message, param="tool_choice", status=400)
    if options.languages and not entry.detects_language:
        message = f"{entry.name} does not detect the language, so it takes `language` only."
        yield Refusal(Code.INVALID_REQUEST, message, param="languages")
    for code in filter(None, [options.language, *(options.languages or [])]):
        if not knows(entry, [code]):
            message = f"{entry.name} does not know {LANGUAGES[code]}."
            param = "language" if code == options.language else "languages"
            yield Refusal(Code.UNKNOWN_LANGUAGE, message, param=param)


def _reserved_texts(entry: ModelEntry, options: JobOptions) -> Iterator[Refusal]:
    for name, option in JOB_OPTIONS.items():
        value = getattr(options, name)
        # `tools` reach the prompt only for a model that has a tool parser.
        is_offered = name == "tools" and entry.tool_parser
        if not (value and (option.rules.reaches_prompt or is_offered)):
            continue
        text = value if isinstance(value, str) else json.dumps(to_jsonable_python(value))
        for pattern in entry.reserved:
            if found := pattern.search(text):
                message = (
                    f"`{name}` holds {found[0][:60]!r}, which {entry.name} would take as a control "
                    "token. Remove it: media is placed in the prompt for you."
                )
                yield Refusal(Code.RESERVED_TEXT, message, param=name)
