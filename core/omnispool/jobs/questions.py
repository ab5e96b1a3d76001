"""Checking a job's `questions`, and choosing the text model for each."""

from collections.abc import Sequence

from omnispool.errors import Code, Refusal
from omnispool.models.catalogue import Catalogue, ModelEntry
from omnispool.schemas.requests import Question


def choose_text_model(
    named: str | None, deployed: Sequence[str], catalogue: Catalogue, param: str
) -> ModelEntry:
    """Returns the model that is named, or else the deployment's first text model."""
    able = [name for name, entry in catalogue.items() if entry.reads_transcripts]
    name = next((name for name in deployed if name in able), None) if named is None else named
    if name is None:
        raise Refusal(
            Code.UNSUPPORTED_TASK,
            "A question about a transcript needs a text model, and this deployment has none. Start "
            f"a worker for one, as with `omnispool up --model whisper-base --model {able[0]}`, and "
            f"add it to OMNISPOOL_MODELS if that is set. The text models are: {', '.join(able)}.",
            param=param,
        )
    entry = catalogue.find(name)
    if not entry.reads_transcripts:
        message = f"{name} does not read transcripts. These do: {', '.join(able)}."
        raise Refusal(Code.UNSUPPORTED_TASK, message, param=param)
    return entry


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
        entry = choose_text_model(question.model, deployed, catalogue, f"{param}.model")
        admitted[question.name] = question.model_copy(update={"model": entry.name})
    return list(admitted.values())


def _refusal(question: Question, problem: str, param: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"Question {question.name!r} {problem}", param=param)
