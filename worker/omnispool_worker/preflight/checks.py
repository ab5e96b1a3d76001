"""What `omnispool doctor` and a starting worker check. Nothing here imports torch."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal, get_args

import psutil
import redis

from omnispool.errors import OmnispoolError, SetupError
from omnispool.models.catalogue import HelperRole, ModelEntry
from omnispool.models.tested_versions import TESTED
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.migrate import require_migrated
from omnispool_worker.engine.configuration import fetch_weights, is_cpu_build
from omnispool_worker.helper_models.weights import chosen_entry, fetch_helper_weights, is_on_the_hub
from omnispool_worker.preflight.gpus import list_gpus

_GB = 1e9


@dataclass(frozen=True)
class Finding:
    """Holds the outcome of one check, and how to mend it."""

    subject: str
    level: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail} {self.remedy}".strip()


def _installed(*names: str) -> tuple[str, str] | None:
    for name in names:
        try:
            return name, version(name)
        except PackageNotFoundError:
            continue
    return None


def check_versions(allow_untested: bool) -> Iterator[Finding]:
    """Compares the engine's libraries with the tested versions."""
    install = "Run: omnispool install-engine"
    for name, tested in TESTED.items():
        found = _installed(name, f"{name}-cpu")
        if found is None:
            yield Finding(name, "failed", "It is not installed.", install)
        elif found[1].partition("+")[0] == tested:
            yield Finding(name, "ok", " ".join(found))
        else:
            yield Finding(
                name,
                "warning" if allow_untested else "failed",
                f"{found[1]} is installed, and {tested} is the tested version.",
                f"{install} (or set OMNISPOOL_ALLOW_UNTESTED_VERSIONS=true).",
            )


def check_device() -> Finding:
    """Checks that the vLLM build suits this machine."""
    gpus = list_gpus()
    listing = "; ".join(f"{gpu.name}, {gpu.free / _GB:.1f} GB free" for gpu in gpus)
    if not is_cpu_build():
        if gpus:
            return Finding("GPU", "ok", listing)
        # Only a warning: vLLM may have a GPU that this tool does not see, and fails if not.
        remedy = "Check the driver, or run: omnispool install-engine --device cpu"
        return Finding("GPU", "warning", "nvidia-smi shows none for this GPU build.", remedy)
    if gpus:
        remedy = "Run: omnispool install-engine --device cuda"
        return Finding("GPU", "warning", f"The CPU build leaves this idle: {listing}.", remedy)
    free = psutil.virtual_memory().available / _GB
    return Finding("GPU", "ok", f"None. Models run on the CPU, with {free:.1f} GB of memory free.")


def check_model(entry: ModelEntry) -> Finding:
    """Checks that the model's files are there, and that they may fit in memory."""
    try:
        folder, revision = fetch_weights(entry, download=False)
    except SetupError as error:
        if entry.weights_are_a_path:
            return Finding(entry.name, "failed", error.message)
        remedy = "Its worker downloads them when it starts."
        return Finding(entry.name, "warning", f"{entry.weights} is not downloaded yet.", remedy)
    weights = [*folder.glob("*.safetensors")] or [*folder.glob("*.bin")]
    missing = _missing_files(folder)
    if not missing and not weights:
        missing = ["weights (*.safetensors)"]
    if missing:
        detail = f"{folder} lacks {', '.join(missing)}."
        if folder == Path(entry.weights).expanduser():
            return Finding(entry.name, "failed", detail, "Copy the whole model into it.")
        return Finding(entry.name, "warning", detail, "Its worker resumes the download.")
    size = sum(path.stat().st_size for path in weights)
    gpus = [] if is_cpu_build() else list_gpus()
    free = sum(gpu.free for gpu in gpus) if gpus else psutil.virtual_memory().available
    detail = f"{size / _GB:.1f} GB of weights ({revision or folder}), {free / _GB:.1f} GB free."
    if size < free:
        return Finding(entry.name, "ok", detail)
    # Files can hold parts that are not loaded, like a speech decoder, so some excess may fit.
    remedy = "Stop what else holds memory, choose a smaller model, or see docs/gpu-memory.md."
    return Finding(entry.name, "failed" if size > 2 * free else "warning", detail, remedy)


def check_helper_models(settings: Settings) -> Iterator[Finding]:
    """Checks that the files of the models for `words` and `speakers` are there."""
    for role in get_args(HelperRole):
        subject, entry = f"{role} model", None
        try:
            entry = chosen_entry(settings, role)
            path = fetch_helper_weights(entry, download=False)
            yield Finding(subject, "ok", f"{entry.name} ({path})")
        except SetupError as error:
            if entry and is_on_the_hub(entry):
                remedy = "A worker downloads it for the first job that needs it."
                yield Finding(subject, "warning", f"{entry.weights} is not downloaded yet.", remedy)
            else:
                yield Finding(subject, "failed", error.message)


def _missing_files(folder: Path) -> list[str]:
    wanted = {"config.json"}
    index = folder / "model.safetensors.index.json"
    if index.exists():
        wanted |= set(json.loads(index.read_bytes())["weight_map"].values())
    return sorted(name for name in wanted if not (folder / name).exists())


def _probe(subject: str, remedy: str, probe: Callable[[], object]) -> Finding:
    try:
        probe()
    except (OmnispoolError, redis.RedisError, ValueError) as error:
        return Finding(
            subject, "failed", str(error), "" if isinstance(error, SetupError) else remedy
        )
    return Finding(subject, "ok", "It answers.")


def check_services(settings: Settings) -> Iterator[Finding]:
    """Checks that Postgres, Redis and S3 answer."""

    def postgres() -> None:
        with closing(Database(settings)) as database:
            require_migrated(database)

    def broker() -> None:
        url = settings.redis_url.get_secret_value()
        with redis.Redis.from_url(url, socket_timeout=3, socket_connect_timeout=3) as client:
            client.ping()

    yield _probe("Postgres", "Check that it runs, and OMNISPOOL_DATABASE_URL.", postgres)
    yield _probe("Redis", "Check that it runs, and OMNISPOOL_REDIS_URL.", broker)
    yield _probe(
        "S3",
        "Check that OMNISPOOL_S3_BUCKET exists, and AWS_ENDPOINT_URL and the credentials.",
        lambda: ObjectStore(settings, read_timeout=10).check_round_trip(),
    )
