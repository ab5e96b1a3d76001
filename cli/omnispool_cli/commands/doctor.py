"""`omnispool doctor` and `omnispool check-model`."""

import os
from contextlib import suppress
from typing import Annotated

import typer

from omnispool.errors import SetupError
from omnispool_cli.connection import DataDir, adopt_local_stack
from omnispool_cli.terminal import AsJson, print_json, print_note, without_control_characters


def doctor(
    model: Annotated[
        list[str] | None, typer.Option(help="A model to check. Default: the deployment's.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Check versions, memory, model files and services, and say how to mend what is wrong."""
    from omnispool.models.catalogue import load_catalogue
    from omnispool.settings import load_settings
    from omnispool_worker.preflight import checks

    with suppress(SetupError):
        adopt_local_stack(data_dir)
    connected = bool(os.environ.get("OMNISPOOL_DATABASE_URL"))
    settings = load_settings(need_database=False)
    findings = [*checks.check_versions(settings.allow_untested_versions), checks.check_device()]
    catalogue = load_catalogue(settings.catalogue)
    for name in model or settings.models:
        findings += checks.check_model(catalogue.find(name))
    findings += checks.check_helper_models(settings)
    if connected:
        findings += checks.check_services(settings)
    else:
        remedy = "Start them with `omnispool up`, or set OMNISPOOL_DATABASE_URL and the rest."
        findings.append(checks.Finding("Postgres, Redis and S3", "warning", "None found.", remedy))
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            print(f"{finding.level:8}{without_control_characters(str(finding))}")
    raise typer.Exit(any(finding.level == "failed" for finding in findings))


def check_model(model: Annotated[str, typer.Argument(help="A name from the catalogue.")]) -> None:
    """Run a model with its real weights on inputs whose right answers are known."""
    from omnispool.models.catalogue import load_catalogue
    from omnispool.settings import load_settings
    from omnispool_cli.stack.lifecycle import throwaway_stack

    entry = load_catalogue(load_settings(need_database=False).catalogue).find(model)
    for_transcripts = ["whisper-base"] if entry.reads_transcripts else []
    passed = False
    with throwaway_stack(*for_transcripts, model) as client:
        from omnispool_cli.acceptance import run_cases

        print_note(f"Checking {model}…")
        outcomes = list(run_cases(client, model))
        for name, ok, answer in outcomes:
            print(
                f"{'ok' if ok else 'failed':8}{name}: {without_control_characters(answer[:200])!r}"
            )
        passed = all(ok for _, ok, _ in outcomes)
    raise typer.Exit(not passed)
