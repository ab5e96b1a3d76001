"""Checks of models and services, for `omnispool doctor` and a starting worker, without torch."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import get_args

from omnispool.errors import OmnispoolError, SetupError
from omnispool.models.catalogue import HelperRole, ModelEntry
from omnispool.queue.publisher import JobQueue
from omnispool.runtime.memory import available_memory
from omnispool.settings import Settings
from omnispool.storage.objects import ObjectStore
from omnispool.store.database import Database
from omnispool.store.migrate import require_migrated
from omnispool_worker.engine.configuration import engine_arguments, is_cpu_build
from omnispool_worker.engine.gpu_plan import cards_needed, plan_for_gpu
from omnispool_worker.engine.model_size import ModelSize, read_model_size
from omnispool_worker.engine.parakeet.batching import batch_sizes
from omnispool_worker.engine.weights import fetch_weights, what_is_wrong
from omnispool_worker.families import FAMILIES
from omnispool_worker.gpus import Gpu, list_gpus
from omnispool_worker.helper_models.weights import chosen_entry, fetch_helper_weights, is_on_the_hub
from omnispool_worker.preflight.machine import Finding
from omnispool_worker.preflight.memory_needs import parakeet_worker_gb

_GB = 1e9
_PARAKEET_GPU_BYTES_BESIDE_WEIGHTS = 1.8 * _GB


def check_model(entry: ModelEntry) -> Iterator[Finding]:
    """Checks a model's engine arguments and files, and whether it fits in memory."""
    gpus = [] if is_cpu_build() else list_gpus()
    is_parakeet = FAMILIES[entry.family].engine == "parakeet"
    try:
        if is_parakeet:
            batch_sizes(entry)
        else:
            engine_arguments(entry, "cpu" if is_cpu_build() else "cuda", {})
    except SetupError as error:
        yield Finding(entry.name, "failed", error.message)
        return
    if entry.trust_remote_code and not entry.revision and not entry.weights_are_a_path:
        detail = f"It runs whatever code is now in {entry.weights}."
        yield Finding(entry.name, "warning", detail, "Pin its `revision`.")
    try:
        folder, revision = fetch_weights(entry, download=False)
    except SetupError as error:
        if entry.weights_are_a_path:
            yield Finding(entry.name, "failed", error.message)
        else:
            detail = f"{entry.weights} is not downloaded yet."
            yield Finding(entry.name, "warning", detail, "Its worker downloads it when it starts.")
        return
    try:
        if problem := what_is_wrong(folder):
            raise ValueError(problem)
        size = read_model_size(folder)
    except (OSError, ValueError) as error:
        if folder == Path(entry.weights).expanduser():
            remedy = "It needs the whole model, in the format of transformers."
            yield Finding(entry.name, "failed", str(error), remedy)
        else:
            yield Finding(entry.name, "warning", str(error), "Its worker resumes the download.")
        return
    subject = f"{entry.name} ({revision or folder})"
    if is_parakeet:
        yield _check_parakeet_memory(subject, entry, size, gpus)
    elif 0 < len(gpus) < cards_needed(entry):
        detail = f"It is to be spread over {cards_needed(entry)} GPUs, and {len(gpus)} are visible."
        yield Finding(subject, "failed", detail, "Lower `tensor_parallel_size`.")
    elif gpus and all(gpu.total for gpu in gpus):
        yield from _check_cards(subject, entry, size, gpus)
    else:
        weights, free = size.weight_bytes(2 if gpus else 4), available_memory()
        detail = f"{weights / _GB:.1f} GB of weights once loaded, {free / _GB:.1f} GB free."
        yield _whether_it_fits(subject, detail, weights <= free, weights <= 2 * free)


def _check_parakeet_memory(
    subject: str, entry: ModelEntry, size: ModelSize, gpus: list[Gpu]
) -> Finding:
    on_a_gpu = size.weight_bytes(2) + _PARAKEET_GPU_BYTES_BESIDE_WEIGHTS
    needed = on_a_gpu if gpus else parakeet_worker_gb(entry, size) * _GB
    free = gpus[0].free if gpus and gpus[0].total else available_memory()
    detail = f"It needs about {needed / _GB:.1f} GB, and {free / _GB:.1f} GB are free."
    return _whether_it_fits(subject, detail, needed <= free, may_fit=True)


def _check_cards(
    subject: str, entry: ModelEntry, size: ModelSize, gpus: list[Gpu]
) -> Iterator[Finding]:
    plans = [plan_for_gpu(entry, size, gpu) for gpu in gpus]
    # Fail only if the weights could never fit: the plan is an estimate, and this model's own
    # worker may be what fills the GPU.
    may_fit = any(size.weight_bytes(1) / cards_needed(entry) < gpu.total for gpu in gpus)
    for gpu, plan in zip(gpus, plans, strict=True):
        detail = f"It needs about {plan.needed / _GB:.1f} GB, and may use {plan.usable / _GB:.1f}."
        if plan.fits:
            chosen = ", ".join(f"{name} = {value}" for name, value in plan.arguments.items())
            detail += f" It gets {chosen}."
        yield _whether_it_fits(f"{subject} on GPU {gpu.index}", detail, plan.fits, may_fit)


def _whether_it_fits(subject: str, detail: str, fits: bool, may_fit: bool) -> Finding:
    if fits:
        return Finding(subject, "ok", detail)
    remedy = "Stop what else holds memory, choose a smaller model, or see docs/gpu.md."
    return Finding(subject, "warning" if may_fit else "failed", detail, remedy)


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


def _probe(subject: str, remedy: str, probe: Callable[[], object]) -> Finding:
    try:
        probe()
    except (OmnispoolError, ValueError) as error:
        return Finding(
            subject, "failed", str(error), "" if isinstance(error, SetupError) else remedy
        )
    return Finding(subject, "ok", "It answers.")


def check_services(settings: Settings) -> Iterator[Finding]:

    def postgres() -> None:
        with closing(Database(settings)) as database:
            database.require_own_sessions()
            require_migrated(database)

    yield _probe("Postgres", "Check that it runs, and OMNISPOOL_DATABASE_URL.", postgres)
    yield _probe(
        "Redis", "Check that it runs, and OMNISPOOL_REDIS_URL.", lambda: JobQueue(settings).ping()
    )
    yield _probe(
        "S3",
        "Check that OMNISPOOL_S3_BUCKET exists, and AWS_ENDPOINT_URL and the credentials.",
        lambda: ObjectStore(settings, read_timeout=10).check_round_trip(),
    )
