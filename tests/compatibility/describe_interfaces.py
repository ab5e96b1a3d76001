"""Prints as JSON what programs can rely on in the release whose code this runs on."""

import inspect
import json
from importlib import import_module
from typing import get_args

import typer

from omnispool import Client
from omnispool.errors import Code
from omnispool.schemas.results import WarningCode
from omnispool.settings import Settings
from omnispool_api.app import create_app
from omnispool_cli import main

APP = getattr(main, "app", None) or main.build_app()  # an earlier release has the first
PUBLIC_MODULES = [
    "omnispool.errors",
    *(f"omnispool.schemas.{name}" for name in ("ingestions", "jobs", "requests", "results")),
]


def command_line(command, path):
    yield path
    for position, parameter in enumerate(command.params):
        is_flag = parameter.opts[0].startswith("-")
        for name in [*parameter.opts, *parameter.secondary_opts] if is_flag else [position]:
            yield f"{path} {name}"
            for choice in get_args(parameter.type_descriptor.annotation):
                if isinstance(choice, str):
                    yield f"{path} {name} {choice}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_line(subcommand, f"{path} {name}")


def python_names():
    for module in map(import_module, PUBLIC_MODULES):
        for name, value in vars(module).items():
            origin = getattr(value, "__module__", module.__name__)
            is_ours = origin == module.__name__ or hasattr(value, "__args__")
            if is_ours and not name.startswith("_"):
                yield f"{module.__name__}.{name}"
    for name, method in inspect.getmembers(Client, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            for position, parameter in enumerate(inspect.signature(method).parameters):
                yield f"Client.{name} {position} {parameter}"


if __name__ == "__main__":
    interfaces = {
        "openapi": create_app(
            Settings(database_url="postgresql://nobody@127.0.0.1/none")
        ).openapi(),
        "command line": list(command_line(typer.main.get_command(APP), "omnispool")),
        "python": list(python_names()),
        "settings": list(Settings.model_fields),
        "codes": [*Code, *WarningCode],
    }
    print(json.dumps(interfaces))
