"""Bringing the whole stack up and down."""

import os
import re
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from omnispool.client import Client
from omnispool.errors import SetupError
from omnispool.ids import new_api_secret
from omnispool.models.catalogue import load_catalogue
from omnispool.runtime.processes import end_processes, start_reaper
from omnispool.settings import Settings, load_settings
from omnispool.storage.objects import ObjectStore
from omnispool.store import keys
from omnispool.store.database import Database
from omnispool.store.migrate import migrate
from omnispool_cli.engine_install import require_engine
from omnispool_cli.narrowed_keys import report_narrowed_keys
from omnispool_cli.programs import SERVERS, install_programs
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.environment import url_of
from omnispool_cli.stack.folder import DataFolder
from omnispool_cli.stack.own_buckets import check_sources
from omnispool_cli.stack.postgres import postgres
from omnispool_cli.stack.redis import redis
from omnispool_cli.stack.seaweedfs import s3
from omnispool_cli.stack.service_components import (
    OMNISPOOL,
    api_component,
    loading_stage,
    scheduler_component,
    worker_component,
)
from omnispool_cli.stack.state import LOOPBACK, StackState
from omnispool_cli.stack.supervisor import Supervisor
from omnispool_cli.terminal import print_note
from omnispool_worker.gpus import list_gpus

OWNER = "local"

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def parse_model_arguments(arguments: list[str]) -> list[tuple[str, str | None]]:
    """Returns each worker's model and GPUs.

    `M@0,1` asks for two workers with one GPU each, and `M@0+1` for one worker with both.
    """
    workers: list[tuple[str, str | None]] = []
    for argument in arguments:
        name, at, gpus = argument.partition("@")
        if at and not re.fullmatch(r"\d+([,+]\d+)*", gpus):
            raise SetupError(f"Write GPUs as in {name}@0,1 and not {argument!r}.")
        workers += [(name, gpu.replace("+", ",") or None) for gpu in gpus.split(",")]
    return workers


def usual_model() -> str:
    """Returns the model that a stack hosts when none is named."""
    return "whisper-large-v3" if list_gpus() else "whisper-base"


def adopt_environment(folder: DataFolder) -> Settings:
    """Points this process and its children at the stack. The user's AWS settings stay."""
    variables = folder.environment(with_aws=False)
    variables["no_proxy"] = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))
    os.environ.update(variables)
    return load_settings()


def server_components(folder: DataFolder, settings: Settings) -> list[Component]:
    """Returns Postgres, Redis and S3, fetching their programs on first use."""
    programs = install_programs("servers", SERVERS)
    objects = ObjectStore(settings, read_timeout=10)
    return [
        postgres(folder, programs),
        redis(folder, programs),
        s3(folder, programs, objects),
    ]


def prepare_database(folder: DataFolder, database: Database) -> None:
    """Migrates the database, and makes sure that the stack's own key works."""
    report_narrowed_keys(migrate(database), load_settings())
    state = folder.load()
    key = keys.find_key(database, state.api_key)
    if key and key.revoked_at:
        state.api_key, key = new_api_secret(), None
    if key is None:
        keys.create_key(
            database, state.api_key, OWNER, admin=True, requests_per_minute=0, max_backlog=0
        )
    state.webhook_secret = keys.webhook_secret(database, OWNER)
    folder.save(state)


@contextmanager
def running_stack(
    folder: DataFolder,
    model_arguments: list[str],
    port: int | None,
    host: str = LOOPBACK,
    sources: Sequence[str] = (),
) -> Iterator[Supervisor]:
    """Yields once every component is ready. A stop signal ends the block quietly."""
    workers = parse_model_arguments(model_arguments)
    catalogue = load_catalogue(load_settings(need_database=False).catalogue)
    models = list(dict.fromkeys(catalogue.find(name).name for name, _ in workers))
    require_engine()
    supervisor = Supervisor()
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with folder.locked():
        reaper = start_reaper()
        try:
            _start(supervisor, folder, workers, folder.prepare(models, port, host, sources))
            with suppress(KeyboardInterrupt):
                yield supervisor
        finally:
            for number in _STOP_SIGNALS:
                signal.signal(number, lambda *_: supervisor.hurry())
            with suppress(OSError):  # the terminal may be gone
                print_note("Stopping…")
            supervisor.stop()
            end_processes(psutil.Process().children())
            reaper.wait()


@contextmanager
def throwaway_stack(*models: str) -> Iterator[Client]:
    with (
        tempfile.TemporaryDirectory(prefix="omnispool-") as path,
        running_stack(DataFolder(Path(path)), list(models), None),
        Client() as client,
    ):
        yield client


def _start(
    supervisor: Supervisor,
    folder: DataFolder,
    workers: list[tuple[str, str | None]],
    state: StackState,
) -> None:
    print_note(f"Data and logs are in {folder.path}")
    settings = adopt_environment(folder)
    check_sources(state, settings)
    supervisor.start(server_components(folder, settings))
    if settings.cors_origins:
        ObjectStore(settings).allow_uploads_from(settings.cors_origins)
    with closing(Database(settings, connections=1)) as database:
        prepare_database(folder, database)
        api = api_component(folder, state.ports["api"], state.host)
        supervisor.start([api, scheduler_component(folder)])
        url = url_of(state.host, state.ports["api"])
        print_note(f"{url} takes jobs now; they run once their model has loaded.")
        supervisor.start([])  # an empty stage, to which the workers are added
        # Workers start one at a time, since vLLM sizes its cache by the memory that is free.
        for number, (model, gpus) in enumerate(workers, 1):
            command = [*OMNISPOOL, "worker", f"--model={model}"]
            component = worker_component(folder, settings, database, number, command)
            component.name += f" ({model})"
            component.environment = {"CUDA_VISIBLE_DEVICES": gpus} if gpus else {}
            # OpenMP threads that spin while idle are quicker alone, but starve other engines.
            if len(workers) > 1:
                component.environment["OMP_WAIT_POLICY"] = os.environ.get(
                    "OMP_WAIT_POLICY", "PASSIVE"
                )
            if settings.metrics_port:  # the scheduler has this port, and workers those above it
                component.environment["OMNISPOOL_METRICS_PORT"] = str(
                    settings.metrics_port + number
                )
            supervisor.add(component)
            supervisor.wait_until_ready(component, float("inf"), partial(loading_stage, component))
