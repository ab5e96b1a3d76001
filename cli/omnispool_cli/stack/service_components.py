"""The API, the scheduler and workers as supervised processes."""

import sys
from contextlib import suppress
from dataclasses import replace

import httpx

from omnispool.errors import Outage
from omnispool.settings import Settings
from omnispool.store.database import Database
from omnispool.store.workers import recent_workers, report_worker
from omnispool.text import storable
from omnispool_cli.stack.component import Component
from omnispool_cli.stack.environment import url_of
from omnispool_cli.stack.folder import DataFolder
from omnispool_cli.stack.state import LOOPBACK

OMNISPOOL = [sys.executable, "-m", "omnispool_cli"]


def _stop_seconds(settings: Settings) -> float:
    """Returns how long the API or a worker has to finish its work and exit before it is killed."""
    return settings.drain_seconds + 15


def api_component(
    folder: DataFolder, settings: Settings, port: int, host: str = LOOPBACK
) -> Component:
    def is_ready() -> bool:
        with suppress(httpx.HTTPError):
            return httpx.get(f"{url_of(host, port)}/readyz", trust_env=False).is_success
        return False

    command = [*OMNISPOOL, "api", f"--host={host}", f"--port={port}"]
    log = folder.logs / "api.log"
    return Component("The API", command, log, is_ready, stop_seconds=_stop_seconds(settings))


def scheduler_component(folder: DataFolder) -> Component:
    return Component("The scheduler", [*OMNISPOOL, "scheduler"], folder.logs / "scheduler.log")


def worker_component(
    folder: DataFolder, settings: Settings, database: Database, number: int, command: list[str]
) -> Component:
    """Returns the component that runs a worker. It is ready once the worker tells Postgres so."""

    def is_ready() -> bool:
        with suppress(Outage):
            ready = [w.details.pid for w in recent_workers(database) if w.state == "ready"]
            return component.process is not None and component.process.pid in ready
        return False

    def report_failure(cause: str) -> None:
        """Records the failure on behalf of a killed worker, so that the dashboard shows why."""
        pid = component.process and component.process.pid
        with suppress(Outage):
            for worker in recent_workers(database):
                if worker.details.pid == pid and worker.is_alive:
                    details = worker.details.model_copy(update={"error": storable(cause)})
                    report_worker(database, replace(worker, state="failed", details=details))

    log = folder.logs / f"worker-{number}.log"
    stop_seconds = _stop_seconds(settings)
    component = Component(f"Worker {number}", command, log, is_ready, stop_seconds=stop_seconds)
    component.on_failed_start = report_failure
    return component


def loading_stage(component: Component) -> str:
    """Says what a starting worker is doing. vLLM reveals that only in the log."""
    stages = {
        "fetching weights": "starting its engine",
        "starting vLLM": "starting vLLM",
        "Starting to load model": "loading the weights",
        "KV cache size": "warming up",
        "running canary": "answering a test request",
    }
    log = component.log_tail(200).rpartition("worker starting")[2]
    return next(
        (stages[mark] for mark in reversed(stages) if mark in log), "importing its libraries"
    )
