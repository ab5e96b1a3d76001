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
from omnispool_worker.engine.interface import Engine
from omnispool_worker.engine.parakeet.starting import start_early
from omnispool_worker.families import FAMILIES
from omnispool_worker.helper_models.weights import chosen_entry, fetch_helper_weights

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
    """Raises a SetupError if one of the checks of `omnispool doctor` fails."""
    from omnispool_worker.preflight import checks
    from omnispool_worker.preflight.machine import check_machine

    findings = [*check_machine(settings.allow_untested_versions), *checks.check_model(entry)]
    deadline = time.monotonic() + _SERVICE_WAIT_SECONDS
    while True:
        services = list(checks.check_services(settings))
        if all(f.level == "ok" for f in services) or time.monotonic() > deadline:
            break
        time.sleep(1)
    for finding in findings:
        if finding.level == "warning":
            log.warning(str(finding))
    if failed := [str(f) for f in [*findings, *services] if f.level == "failed"]:
        raise SetupError(" ".join(failed))
    if not FAMILIES[entry.family].takes_language:
        # Any job may need this helper to identify a language, so it must be there from the start.
        fetch_helper_weights(chosen_entry(settings, "alignment"))


def run_worker(settings: Settings, model: str) -> NoReturn:
    entry = load_catalogue(settings.catalogue).find_hosted(model)
    if FAMILIES[entry.family].engine == "parakeet":
        start_early()
    from omnispool_worker.lifecycle import Worker

    Worker(
        settings,
        entry,
        FAMILIES[entry.family],
        launch=lambda: launch_engine(entry),
        preflight=lambda: preflight(settings, entry),
        preload=lambda: preload(entry),
    ).run()
