"""Printing. Results go to standard output, and everything else to standard error."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table
from rich.text import Text

from omnispool.errors import OmnispoolError
from omnispool.schemas.results import Notice

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]

console = Console(stderr=True, highlight=False, markup=False, emoji=False)


def without_control_characters(text: str) -> str:
    """Replaces control characters, so that a file's name cannot send escapes to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def print_note(message: str, style: str | None = None) -> None:
    """Prints a message for people to standard error."""
    console.print(without_control_characters(message), style=style, soft_wrap=True)


def print_error(error: OmnispoolError | Notice) -> None:
    """Prints an error with its code, on one line of standard error."""
    print_note(f"Error: {error.message} ({error.code})", "red")


def print_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value), ensure_ascii=False), flush=True)


def print_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(
            *(Text(without_control_characters("" if cell is None else str(cell))) for cell in row)
        )
    output = Console()
    # In a pipe, use a width at which no cell is wrapped or shortened.
    (output if output.is_terminal else Console(width=10_000)).print(table)
