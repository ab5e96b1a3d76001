"""Checking a job's `questions`, and choosing the model for each."""

from collections.abc import Sequence

from omnispool.errors import Code, Refusal
from omnispool.jobs.model_advice import advice_on_models, find_model
from omnispool.models.catalogue import Catalogue, ModelEntry
from omnispool.schemas.requests import Question


def text_models(catalogue: Catalogue) -> list[ModelEntry]:
    return [entry for entry in catalogue.values() if entry.reads_transcripts]


def choose_text_model(
    named: str | None, deployed: Sequence[str], catalogue: Catalogue, param: str
) -> ModelEntry:
    """Returns the model that is named, or else the deployment's first text model."""
    able = [entry.name for entry in text_models(catalogue)]
    name = next((name for name in deployed if name in able), None) if named is None else named
    if name is None:
        problem = "A question about a transcript needs a text model."
    elif (entry := find_model(name, deployed, catalogue, param)).reads_transcripts:
        return entry
    else:
        problem = f"{name} does not read transcripts."
    advice = advice_on_models(text_models(catalogue), deployed, "read transcripts")
    raise Refusal(Code.UNSUPPORTED_TASK, f"{problem} {advice}", param=param)


def _choose_model_that_sees(
    named: str | None, deployed: Sequence[str], catalogue: Catalogue, param: str
) -> ModelEntry:
    able = {name: entry for name, entry in catalogue.items() if entry.sees}
    name = next((name for name in deployed if name in able), None) if named is None else named
    if name is None:
        problem = "A question with `per` needs a model that sees."
    elif find_model(name, deployed, catalogue, param).name in able:
        return able[name]
    else:
        problem = f"{name} answers no questions about pictures, as one with `per` is."
    advice = advice_on_models(list(able.values()), deployed, "see")
    raise Refusal(Code.UNSUPPORTED_TASK, f"{problem} {advice}", param=param)


def admit_questions(
    questions: list[Question], deployed: Sequence[str], catalogue: Catalogue
) -> list[Question]:
    """Returns the questions with their models decided. A Refusal names the question at fault."""
    admitted: dict[str, Question] = {}
    for index, question in enumerate(questions):
        param = f"questions.{index}"
        if question.name in admitted:
            raise _refusal(question, "is there twice. Give each its own name.", f"{param}.name")
        if bool((question.prompt or "").strip()) == bool(question.preset):
            raise _refusal(question, "needs either a `prompt` or a `preset`.", f"{param}.prompt")
        if question.preset and question.json_schema is not None:
            problem = "has a `preset`, which decides the answer's shape. Leave `json_schema` out."
            raise _refusal(question, problem, f"{param}.json_schema")
        if question.preset and question.per:
            problem = "has a `preset`, which is about the whole recording. Give `per` a `prompt`."
            raise _refusal(question, problem, f"{param}.per")
        choose = _choose_model_that_sees if question.per else choose_text_model
        entry = choose(question.model, deployed, catalogue, f"{param}.model")
        admitted[question.name] = question.model_copy(update={"model": entry.name})
    return list(admitted.values())


def _refusal(question: Question, problem: str, param: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"Question {question.name!r} {problem}", param=param)
