"""Parses the `openai` package's forms, where a list is `name[]` and an object `name[key]`."""

import re
from typing import Any

from omnispool.jobs.validation import fields_from_text
from omnispool.openai.calls import unsupported
from omnispool.openai.transcriptions import LIST_FIELDS, check_field

_OBJECTS = ("metadata", "replacements")
_LIST_OF_OBJECTS = re.compile(r"(questions)\[\]\[(\w+)\]")


def check_form_field(written: str) -> None:
    """Refuses an unsupported field. `written` is its name in the form, with any brackets."""
    name = written.partition("[")[0]
    check_field(name)
    if name == "chunking_strategy" and written != name:
        raise unsupported(name, "may only be auto.")


def fields_of_form(form: dict[str, list[str]]) -> dict[str, Any]:
    """Rebuilds lists and objects from a form's fields. Numbers and booleans stay as text."""
    fields: dict[str, Any] = {}
    for written, texts in form.items():
        name, _, key = written.removesuffix("]").partition("[")
        if written == f"{name}[]" or written in LIST_FIELDS:
            fields.setdefault(name, []).extend(filter(None, texts))
        elif written == name and _is_alone(name, form):
            fields |= fields_from_text({name: texts[-1]})
        elif name in _OBJECTS and key and "][" not in key and _is_only_keyed(name, form):
            fields.setdefault(name, {})[key] = texts[-1]
        elif (column := _LIST_OF_OBJECTS.fullmatch(written)) and _is_a_table(name, form):
            rows = fields.setdefault(name, [{} for _ in texts])
            for row, text in zip(rows, texts, strict=True):
                row[column[2]] = text
        else:
            advice = "cannot be read from a form in this shape. Give it as json.dumps(value)."
            raise unsupported(name, advice)
    return fields


def _spellings(name: str, form: dict[str, list[str]]) -> list[str]:
    return [written for written in form if written.partition("[")[0] == name]


def _is_alone(name: str, form: dict[str, list[str]]) -> bool:
    return _spellings(name, form) == [name]


def _is_only_keyed(name: str, form: dict[str, list[str]]) -> bool:
    return {name, f"{name}[]"}.isdisjoint(form)


def _is_a_table(name: str, form: dict[str, list[str]]) -> bool:
    """Returns whether a list of objects can be rebuilt from its `name[][key]` fields.

    The form has one list of values for each key, so they line up only if every object has every
    key.
    """
    columns = _spellings(name, form)
    lengths = {len(form[written]) for written in columns}
    return len(lengths) == 1 and all(map(_LIST_OF_OBJECTS.fullmatch, columns))
