"""The columns of an export that depend on its ingestion: answers, and the user's own."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from omnispool.schemas.ingestions import Ingestion, ObjectOutcome


class AnswerColumn(NamedTuple):
    heading: str
    # The name of one of the job's `questions`, or None for the answer to the job's own `prompt`.
    question: str | None
    field: str | None  # a property of the answer's JSON schema, or None for the whole answer
    # The JSON schema of the column's values, or None if they are plain text.
    schema: Any

    def value(self, outcome: ObjectOutcome) -> Any:
        answer = outcome if self.question is None else (outcome.answers or {}).get(self.question)
        if answer is None:
            return None
        if self.field is not None:
            return answer.parsed.get(self.field) if isinstance(answer.parsed, dict) else None
        return answer.text if self.schema is None else answer.parsed

    def cell(self, outcome: ObjectOutcome) -> Any:
        """Returns the value for a CSV file, where a whole answer is text unless it is a scalar."""
        answer = (outcome.answers or {}).get(self.question or "")
        if answer and self.field is None:
            return answer.parsed if isinstance(answer.parsed, str | int | float) else answer.text
        return self.value(outcome)


def answer_columns(ingestion: Ingestion, taken: Collection[str]) -> list[AnswerColumn]:
    """Returns a column for each field of the job's answer, and for each question or its fields."""
    columns = [
        AnswerColumn(f"json.{name}" if name in taken else name, None, name, schema)
        for name, schema in _properties(ingestion.job.get("json_schema")).items()
    ]
    for question in ingestion.job.get("questions") or []:
        # A question with `per` has many answers. They share one cell as timestamped lines of text,
        # so the question's schema does not apply to the column.
        name, whole = question["name"], None if question.get("per") else question.get("json_schema")
        columns += [
            AnswerColumn(f"{name}.{field}", name, field, schema)
            for field, schema in _properties(whole).items()
        ] or [AnswerColumn(f"answers.{name}" if name in taken else name, name, None, whole)]
    return columns


def questions_per_shot(ingestion: Ingestion) -> dict[str, Any]:
    """Returns the schema, or None, of each question that has an answer for each shot."""
    questions = ingestion.job.get("questions") or []
    return {
        each["name"]: each.get("json_schema") for each in questions if each.get("per") == "shot"
    }


def _properties(schema: dict[str, Any] | None) -> dict[str, Any]:
    """Returns each property's schema, with the definitions that it may refer to."""
    schema = schema or {}
    definitions = {name: schema[name] for name in ("$defs", "definitions") if name in schema}
    return {
        name: definitions | each if isinstance(each, dict) else {}
        for name, each in (schema.get("properties") or {}).items()
    }


def own_headings(names: Iterable[str], ours: Iterable[str]) -> list[str]:
    """Prefixes `input.` to each user's column whose name, ignoring case, is among `ours`."""
    names, reserved = list(names), {name.lower() for name in ours}
    headings: list[str] = []
    for name in names:
        heading = name
        while heading.lower() in reserved or (heading != name and heading in names):
            heading = f"input.{heading}"
        headings.append(heading)
    return headings
