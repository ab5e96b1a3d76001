"""The `omnispool` command."""

import sys
from typing import Annotated, Any

import typer

from omnispool import OmnispoolError, __version__
from omnispool_cli.commands import (
    bench,
    compare,
    components,
    doctor,
    fetch_models,
    ingest,
    jobs,
    keys,
    local,
    search,
    usage,
    voices,
)
from omnispool_cli.terminal import print_error
from omnispool_cli.unknown_flags import AdvisingGroup

app = typer.Typer(
    cls=AdvisingGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

_PANELS: dict[str, list[Any]] = {
    "Run it here": [
        local.install_engine,
        fetch_models.fetch_models,
        local.demo,
        local.up,
        local.env,
    ],
    "Check it": [doctor.doctor, doctor.diagnose, doctor.check_model, bench.bench],
    "Use it": [
        jobs.submit,
        jobs.jobs,
        jobs.result,
        search.search,
        jobs.cancel,
        jobs.retry,
        jobs.delete,
        jobs.models,
        usage.usage,
    ],
    "In bulk": [ingest.ingest, ingest.pause, ingest.resume, compare.compare],
    "Run one component": [
        components.api,
        components.worker,
        components.scheduler,
        components.migrate,
    ],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.add_typer(voices.app, name="voices", rich_help_panel="Use it")
app.add_typer(keys.app, name="keys", rich_help_panel="Run it here")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Turns audio and video into transcripts and answers."""


def main() -> None:
    """Runs the command, and prints an OmnispoolError as one line with no traceback."""
    try:
        app(prog_name="omnispool")
    except OmnispoolError as error:
        print_error(error)
        sys.exit(1)
