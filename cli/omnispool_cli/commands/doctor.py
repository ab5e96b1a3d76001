"""`omnispool doctor`, `omnispool diagnose` and `omnispool check-model`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from omnispool.errors import SetupError
from omnispool_cli.connection import DataDir, adopt_local_stack
from omnispool_cli.terminal import AsJson, print_json, print_note, without_control_characters

if TYPE_CHECKING:
    from omnispool.settings import Settings
    from omnispool_worker.preflight.machine import Finding


def doctor(
    model: Annotated[
        list[str] | None, typer.Option(help="A model to check. Default: the deployment's.")
    ] = None,
    as_json: AsJson = False,
    data_dir: DataDir = None,
) -> None:
    """Check versions, memory, model files and services, and say how to mend what is wrong."""
    from omnispool.settings import load_settings
    from omnispool_cli.engine_install import require_engine
    from omnispool_worker.preflight.machine import Finding, check_machine

    with suppress(SetupError):
        adopt_local_stack(data_dir)
    settings = load_settings(need_database=False)
    findings = check_machine(settings.allow_untested_versions)
    try:
        require_engine()
    except SetupError as error:
        findings.append(Finding("Engine", "failed", error.message))
    else:
        findings += _check_deployment(settings, model or settings.models)
    if as_json:
        print_json(findings)
    else:
        _print_findings(findings)
    raise typer.Exit(any(finding.level == "failed" for finding in findings))


def _check_deployment(settings: "Settings", models: Iterable[str]) -> Iterator["Finding"]:
    from omnispool.models.catalogue import load_catalogue
    from omnispool_worker.preflight import checks
    from omnispool_worker.preflight.machine import Finding

    catalogue = load_catalogue(settings.catalogue)
    for name in models:
        yield from checks.check_model(catalogue.find_hosted(name))
    yield from checks.check_helper_models(settings)
    if os.environ.get("OMNISPOOL_DATABASE_URL"):
        yield from checks.check_services(settings)
    else:
        remedy = "Start them with `omnispool up`, or set OMNISPOOL_DATABASE_URL and the rest."
        yield Finding("Postgres, Redis and S3", "warning", "None found.", remedy)


def _print_findings(findings: Iterable["Finding"]) -> None:
    for finding in findings:
        print(f"{finding.level:8}{without_control_characters(str(finding))}", flush=True)


def diagnose(model: Annotated[str, typer.Argument(help="A name from the catalogue.")]) -> None:
    """Describe this machine and start a model's engine alone. Send the output if a start fails."""
    from omnispool.models.catalogue import load_catalogue
    from omnispool.settings import load_settings
    from omnispool_cli.engine_install import ensure_libnuma, require_engine
    from omnispool_worker.preflight.machine import check_machine, describe_machine

    # Send standard error to standard output, so that `> file` captures the whole report.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    print(*describe_machine(), sep="\n", flush=True)
    settings = load_settings(need_database=False)
    _print_findings(check_machine(settings.allow_untested_versions))
    entry = load_catalogue(settings.catalogue).find_hosted(model)
    require_engine()
    ensure_libnuma()
    from omnispool_worker.main import launch_engine
    from omnispool_worker.preflight import checks
    from omnispool_worker.preflight.trial_start import try_starting

    _print_findings(checks.check_model(entry))
    # Try to start the engine even if a check failed, since the check itself may be mistaken.
    try_starting(entry, lambda: launch_engine(entry), settings.engine_stall_seconds)
    print(f"{model} started, and passed its canary.")


def check_model(model: Annotated[str, typer.Argument(help="A name from the catalogue.")]) -> None:
    """Run a model with its real weights on inputs whose right answers are known."""
    from omnispool.models.catalogue import load_catalogue
    from omnispool.settings import load_settings
    from omnispool_cli.stack.lifecycle import throwaway_stack

    entry = load_catalogue(load_settings(need_database=False).catalogue).find_hosted(model)
    if entry.embeds:
        raise SetupError(f"{model} gives no answers. Check it with: omnispool diagnose {model}")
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
