"""Reading a manifest's values as job options, and telling whether they fit."""

import re
from typing import Any

from pydantic import ValidationError

from omnispool.errors import Refusal
from omnispool.jobs.options import JOB_OPTIONS, ValueKind
from omnispool.jobs.validation import fields_from_text
from omnispool.schemas.requests import JobOptions

# Matches a number with a decimal comma, such as 1,5, but not 1,500, which could mean 1500.
_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(\d{1,2}|\d{4,})")
_A_NUMBER = re.compile(r"[\d.,]+")
_A_NO = re.compile(r"(?i)no?|f|false|off|none|null|nan|n/?a|-|0(\.0)?|\{\}|\[\]|")
_A_COUNT_OR_A_DATE = re.compile(r"(?!1(\.0)?$)\d[\d\s.,:/+TZ-]*")


def value_of_cell(name: str, cell: str) -> Any:
    """Converts a non-blank cell to the value of the job field `name`, or raises a Refusal."""
    option = JOB_OPTIONS.get(name)
    if option is None:
        return cell
    if option.kind is ValueKind.NUMBER and _DECIMAL_COMMA.fullmatch(cell):
        return cell.replace(",", ".")
    if option.kind is ValueKind.CHOICE:
        return cell.lower()
    if option.kind is ValueKind.TEXT_LIST and option.choices and not cell.startswith("["):
        return re.findall(r"[^\s,;|]+", cell.lower()) or [cell]
    return fields_from_text({name: cell})[name]


def fits(name: str, value: Any) -> bool:
    """Says whether a non-blank value is valid for the option. Text is converted like a CSV cell."""
    kind = JOB_OPTIONS[name].kind
    if isinstance(value, str) and kind is ValueKind.TEXT_LIST and _A_NUMBER.fullmatch(value):
        # Any text is valid as a list of one item, but a number is more likely the user's own data.
        return False
    try:
        value = value_of_cell(name, value.strip()) if isinstance(value, str) else value
        JobOptions.model_validate({name: value})
    except Refusal:
        return False
    except ValidationError as error:
        # A JSON value with the right keys and types still counts, even if a value in it is invalid.
        problems = [problem["type"] for problem in error.errors()]
        has_other_shape = any(p == "missing" or p.endswith("_type") for p in problems)
        return kind is ValueKind.JSON and not has_other_shape
    return True


def could_mean_yes(value: Any) -> bool:
    """Says whether the value is anything but a plain no, a count or a date."""
    text = str(value).strip()
    return not (_A_NO.fullmatch(text) or _A_COUNT_OR_A_DATE.fullmatch(text))
