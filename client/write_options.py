"""Writes the client's typed keyword arguments from the API's own request models.

Type checkers and editors only read source text, so they could not see a TypedDict that was derived
at run time. Run `make client-options` after changing a model. A test fails until that is done.
"""

import subprocess
from datetime import datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AwareDatetime, BaseModel
from ruff import find_ruff_bin

from omnispool.schemas.ingestions import IngestionRequest
from omnispool.schemas.keys import KeySettings
from omnispool.schemas.requests import JobOptions, SubtitleOptions

TARGET = Path(__file__).parents[1] / "core/omnispool/client/options.py"

_TYPED_DICTS: dict[type[BaseModel], str] = {
    JobOptions: "JobFields",
    SubtitleOptions: "SubtitleFields",
    IngestionRequest: "IngestionFields",
    KeySettings: "KeyFields",
}
_POSITIONAL = {(IngestionRequest, "source")}
_HEADER = '''"""The client's keyword arguments, for editors and type checkers.

`make client-options` writes this file from the models in `omnispool.schemas`. Do not edit it.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypedDict
'''


def _type_text(annotation: Any, imports: set[str]) -> str:
    """Returns the type that a caller may pass for a field, and adds the imports that it needs."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type_text(arguments[0], imports)
    if origin is Literal:
        return f"Literal{list(arguments)}"
    inner = [_type_text(argument, imports) for argument in arguments if argument is not NoneType]
    if origin in (Union, UnionType):
        return " | ".join(inner)
    if origin:
        container = {list: "Sequence", dict: "Mapping"}[origin]
        return f"{container}[{', '.join(inner)}]"
    if annotation in (datetime, AwareDatetime):
        return "datetime | str"
    if annotation in _TYPED_DICTS:
        return _TYPED_DICTS[annotation]
    if issubclass(annotation, BaseModel):
        imports.add(f"from {annotation.__module__} import {annotation.__name__}")
        return f"{annotation.__name__} | Mapping[str, Any]"
    return str(annotation.__name__)


def options_source() -> str:
    """Returns the text that the target file should have."""
    imports: set[str] = set()
    lines = []
    for model, class_name in _TYPED_DICTS.items():
        lines.append(f"class {class_name}(TypedDict, total=False):")
        lines.append(f'    """The fields of `{model.__name__}`. None stands for the default."""')
        for name, field in model.model_fields.items():
            if (model, name) not in _POSITIONAL:
                lines.append(f"    {name}: {_type_text(field.annotation, imports)} | None")
    source = "\n".join([_HEADER, *imports, *lines])
    for action in (["check", "--fix-only"], ["format"]):
        command = [find_ruff_bin(), *action, "--quiet", f"--stdin-filename={TARGET}"]
        source = subprocess.check_output(command, input=source, text=True)
    return source


if __name__ == "__main__":
    TARGET.write_text(options_source())
