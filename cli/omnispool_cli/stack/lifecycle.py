"""Bringing the whole stack up and down."""

import os
import re
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from omnispool.store.statistics import backlogs
from omnispool_cli.engine_install import require_engine
from omnispool_cli.model_files import download_if_missing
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
from omnispool_cli.stack.supervisor import Supervisor, report_going_on_without
from omnispool_cli.stack.usual_models import prepare_usual_models
from omnispool_cli.terminal import print_note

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
    needs_every_worker: bool = False,
) -> Iterator[Supervisor]:
    """Yields once every component is ready. A stop signal ends the block quietly.

    With no model named, the stack runs `usual_models`. It then yields as soon as the first worker
    is ready, and `supervise` starts the others. A worker that fails to start is left out, unless no
    other remains or `needs_every_worker` is set.
    """
    workers = parse_model_arguments(model_arguments)
    settings = load_settings(need_database=False)
    catalogue = load_catalogue(settings.catalogue)
    named = [catalogue.find_hosted(name) for name in dict.fromkeys(name for name, _ in workers)]
    require_engine()
    with folder.locked(), _supervising() as supervisor:
        # Downloads come first: a worker's progress would go to its log, where nobody sees it.
        for entry in named:
            download_if_missing(entry, settings)
        models = [entry.name for entry in named] or prepare_usual_models(catalogue, settings)
        state = folder.prepare(models, port, host, sources)
        settings = _start_servers(supervisor, folder, state)
        with closing(Database(settings, connections=1)) as database:
            services = _start_api_and_scheduler(supervisor, folder, state, settings, database)
            workers = workers or parse_model_arguments(models)
            components = _worker_components(folder, settings, database, workers)
            hosted = [model for model, _ in workers]

            def go_on_without(worker: Component, model: str, error: SetupError) -> None:
                hosted.remove(model)
                if needs_every_worker or not hosted:
                    raise error
                report_going_on_without(worker, error)
                if model not in hosted:
                    _withdraw_model(model, folder)
                    supervisor.restart(services)

            _start_workers(supervisor, components, bool(named), go_on_without)
            report_work_without_a_worker(database, hosted)
            with suppress(KeyboardInterrupt):
                yield supervisor


@contextmanager
def throwaway_stack(*models: str) -> Iterator[Client]:
    with (
        tempfile.TemporaryDirectory(prefix="omnispool-") as path,
        running_stack(DataFolder(Path(path)), list(models), None, needs_every_worker=True),
        Client() as client,
    ):
        yield client


@contextmanager
def _supervising() -> Iterator[Supervisor]:
    """Yields a supervisor, and afterwards ends every process that this one has started."""
    supervisor = Supervisor()
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    reaper = start_reaper()
    try:
        yield supervisor
    finally:
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: supervisor.hurry())
        with suppress(OSError):  # the terminal may be gone
            print_note("Stopping…")
        supervisor.stop()
        end_processes(psutil.Process().children())
        reaper.wait()


def _start_servers(supervisor: Supervisor, folder: DataFolder, state: StackState) -> Settings:
    print_note(f"Data and logs are in {folder.path}")
    settings = adopt_environment(folder)
    check_sources(state, settings)
    supervisor.start(server_components(folder, settings))
    if settings.cors_origins:
        ObjectStore(settings).allow_uploads_from(settings.cors_origins)
    return settings


def _start_api_and_scheduler(
    supervisor: Supervisor,
    folder: DataFolder,
    state: StackState,
    settings: Settings,
    database: Database,
) -> list[Component]:
    prepare_database(folder, database)
    api = api_component(folder, settings, state.ports["api"], state.host)
    services = [api, scheduler_component(folder)]
    supervisor.start(services)
    url = url_of(state.host, state.ports["api"])
    print_note(f"{url} takes jobs now; they run once their model has loaded.")
    return services


def _start_workers(
    supervisor: Supervisor,
    workers: Iterable[tuple[Component, str]],
    waits_for_all: bool,
    on_failure: Callable[[Component, str, SetupError], None],
) -> None:
    """Starts the workers. Unless `waits_for_all`, the rest are deferred once one is ready.

    They start one at a time, since vLLM sizes its cache by the memory that is free, and since the
    first is ready sooner with the cores to itself.
    """
    # Open a new group of components for the workers, so that they stop before the servers do.
    supervisor.start([])
    is_one_ready = False
    for worker, model in workers:
        doing = partial(loading_stage, worker)
        if is_one_ready and not waits_for_all:
            supervisor.add_later(worker, doing)
            continue
        try:
            supervisor.add(worker, doing)
            is_one_ready = True
        except SetupError as error:
            on_failure(worker, model, error)


def _withdraw_model(model: str, folder: DataFolder) -> None:
    """Removes the model from OMNISPOOL_MODELS, so that components started later ignore it."""
    state = folder.load()
    state.models.remove(model)
    folder.save(state)
    adopt_environment(folder)


def _worker_components(
    folder: DataFolder,
    settings: Settings,
    database: Database,
    workers: list[tuple[str, str | None]],
) -> Iterator[tuple[Component, str]]:
    """Yields each worker with its model."""
    for number, (model, gpus) in enumerate(workers, 1):
        command = [*OMNISPOOL, "worker", f"--model={model}"]
        component = worker_component(folder, settings, database, number, command)
        component.name += f" ({model})"
        component.environment = {"CUDA_VISIBLE_DEVICES": gpus} if gpus else {}
        # Idle OpenMP threads busy-wait by default. That speeds up a single worker, but takes CPU
        # time from the others if there are several.
        if len(workers) > 1:
            component.environment["OMP_WAIT_POLICY"] = os.environ.get("OMP_WAIT_POLICY", "PASSIVE")
        # The scheduler serves metrics on `metrics_port`, and worker N on that port plus N.
        if settings.metrics_port:
            component.environment["OMNISPOOL_METRICS_PORT"] = str(settings.metrics_port + number)
        yield component, model


def report_work_without_a_worker(database: Database, models: list[str]) -> None:
    """Warns of jobs from an earlier start that wait for a model which this stack does not run."""
    for model, backlog in backlogs(database).items():
        if model not in models and (backlog.queued or backlog.queued_steps or backlog.held_by):
            print_note(
                f"Unfinished jobs wait for {model}, which this stack does not run. To finish "
                f"them, start it again with: --model {model}",
                "yellow",
            )
