"""The `omnispool` command."""

import sys
from collections.abc import Container
from importlib import import_module
from typing import Annotated

import typer

from omnispool import OmnispoolError, __version__
from omnispool_cli.command_table import PANELS
from omnispool_cli.unknown_flags import AdvisingGroup


def build_app(wanted: Container[str] | None = None) -> typer.Typer:
    """Builds the app, importing only the `wanted` commands (default: all). The rest are stubs."""
    app = typer.Typer(
        cls=AdvisingGroup,
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for panel, commands in PANELS.items():
        for name, module_name, summary in commands:
            add = app.command(name, short_help=summary, rich_help_panel=panel)
            if wanted is not None and name not in wanted:
                add(lambda: None)
                continue
            module = import_module(f"omnispool_cli.commands.{module_name}")
            if group := getattr(module, "app", None):
                app.add_typer(group, name=name, short_help=summary, rich_help_panel=panel)
            else:
                add(getattr(module, name.replace("-", "_")))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Turns audio and video into transcripts and answers."""


def main() -> None:
    """Runs the command, and prints an OmnispoolError as one line with no traceback."""
    try:
        build_app(sys.argv[1:])(prog_name="omnispool")
    except OmnispoolError as error:
        from omnispool_cli.terminal import print_error  # imported late to keep --help fast

        print_error(error)
        sys.exit(1)
