"""The worker's entry point, which connects it to its engine.

Most of the worker is imported inside the functions, so that the engine's process can start first.
"""

import time
from importlib import import_module
from typing import NoReturn

import structlog

from omnispool.errors import SetupError
from omnispool.models.catalogue import ModelEntry, load_catalogue
from omnispool.settings import Settings
from omnispool_worker.engine.configuration import prepare_environment
from omnispool_worker.engine.forked_core import import_once_and_fork_a_core
from omnispool_worker.engine.interface import Engine
from omnispool_worker.engine.parakeet.starting import start_early
from omnispool_worker.families import FAMILIES
from omnispool_worker.helper_models.weights import chosen_entry, fetch_helper_weights
from omnispool_worker.preflight.machine import Finding, check_machine

log = structlog.get_logger()

# How long to wait for Postgres, Redis and S3, which may be starting along with the worker.
_SERVICE_WAIT_SECONDS = 10


def launch_engine(entry: ModelEntry) -> Engine:
    """Starts the engine of this model's family, and blocks until the model is loaded."""
    family = FAMILIES[entry.family]
    if family.engine == "parakeet":
        from omnispool_worker.engine.parakeet.engine import ParakeetEngine

        return ParakeetEngine(entry)
    prepare_environment(family.environment)
    from omnispool_worker.engine.vllm_engine import VllmEngine

    return VllmEngine(entry, family.engine_arguments, family.vllm_changes)


def preload(entry: ModelEntry) -> None:
    """Loads what the job processes need before they are forked, so that they share it."""
    family = FAMILIES[entry.family]
    if family.engine == "vllm":
        prepare_environment(family.environment)
        import_module("omnispool_worker.engine.preparation")
    if not family.takes_language:
        from omnispool_worker.pipeline.transcription.text_languages import text_classifier

        text_classifier(entry.languages)


def preflight(settings: Settings, entry: ModelEntry) -> None:
    """Raises a SetupError if `omnispool doctor` would find fault with the machine or the model."""
    from omnispool_worker.preflight import checks

    _require([*check_machine(settings.allow_untested_versions), *checks.check_model(entry)])
    if not FAMILIES[entry.family].takes_language:
        # This family cannot be told a language, so the alignment model identifies it. Any job may
        # need that, so fetch the alignment model's weights at the start.
        fetch_helper_weights(chosen_entry(settings, "alignment"))


def wait_for_services(settings: Settings) -> None:
    """Waits briefly for Postgres, Redis and S3, and raises a SetupError if one still fails."""
    from omnispool_worker.preflight.checks import check_services

    deadline = time.monotonic() + _SERVICE_WAIT_SECONDS
    while True:
        is_last_try, findings = time.monotonic() > deadline, list(check_services(settings))
        if is_last_try or all(finding.level == "ok" for finding in findings):
            return _require(findings)
        time.sleep(1)


def _require(findings: list[Finding]) -> None:
    for finding in findings:
        if finding.level == "warning":
            log.warning(str(finding))
    if failed := [str(finding) for finding in findings if finding.level == "failed"]:
        raise SetupError(" ".join(failed))


def run_worker(settings: Settings, model: str) -> NoReturn:
    entry = load_catalogue(settings.catalogue).find_hosted(model)
    family = FAMILIES[entry.family]
    if family.engine == "parakeet":
        start_early()
    else:
        import_once_and_fork_a_core(entry, family.environment)
    from omnispool_worker.lifecycle import Worker

    Worker(
        settings,
        entry,
        family,
        launch=lambda: launch_engine(entry),
        preflight=lambda: preflight(settings, entry),
        wait_for_services=lambda: wait_for_services(settings),
        preload=lambda: preload(entry),
    ).run()
