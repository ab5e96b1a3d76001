"""Starting a worker on real vLLM."""

from typing import NoReturn

from omnispool.catalogue import ModelEntry, load_catalogue
from omnispool.settings import Settings
from omnispool_worker.engine.configuration import prepare_environment
from omnispool_worker.engine.interface import Engine
from omnispool_worker.families import FAMILIES
from omnispool_worker.worker import Worker


def launch_engine(entry: ModelEntry) -> Engine:
    family = FAMILIES[entry.family]
    prepare_environment(family.environment)
    from omnispool_worker.engine.vllm_engine import VllmEngine

    return VllmEngine(entry, family.engine_arguments)


def run_worker(settings: Settings, model: str) -> NoReturn:
    entry = load_catalogue(settings.catalogue).find(model)
    Worker(settings, entry, FAMILIES[entry.family], lambda: launch_engine(entry)).run()
