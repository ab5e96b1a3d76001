"""Finding what limited a benchmark's run, and suggesting better settings."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from omnispool.models.catalogue import ModelEntry
from omnispool_cli.bench.cpu_time import JOB_PROCESSES, MAIN
from omnispool_cli.bench.service_run import ServiceRun
from omnispool_worker.families import FAMILIES

# Utilisation thresholds at which a batch counts as full, the engine or machine as busy, and one
# Python process as saturated. They are below 1, since a run is not at full load in its first and
# last seconds, and a Python process never gets a whole core.
_FULL, _BUSY, _SATURATED = 0.75, 0.9, 0.8
_LARGEST_BATCH = 1024
_CACHE_TO_AIM_AT = 0.85


@dataclass(frozen=True)
class Advice:
    """Says what limited a run, and holds the changes to the model's entry that should help."""

    limit: str
    engine: dict[str, Any] = field(default_factory=dict)
    entry: dict[str, Any] = field(default_factory=dict)

    def model_file(self, name: str, device: str) -> str:
        """Returns the changes as TOML."""
        settings = self.entry | {f"engine_{device}.{k}": v for k, v in self.engine.items()}
        lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        return "\n".join([f"[models.{json.dumps(name)}]", *lines])


def runs_on_vllm(entry: ModelEntry) -> bool:
    return FAMILIES[entry.family].engine == "vllm"


def advise(entry: ModelEntry, run: ServiceRun) -> Advice:
    """Returns advice for the first bottleneck that the run's figures show.

    Where no setting of the model would help, the advice keeps the present batch size.
    """
    same_batch = {"max_num_seqs": run.batch_size}
    if run.preemptions:
        limit = f"The engine's cache was full, and {run.preemptions} request(s) had to begin again."
        return Advice(limit, {"max_num_seqs": max(1, run.batch_size * 3 // 4)})
    if run.device == "cpu" and run.busy_share >= _BUSY:
        return _for_a_busy_cpu(entry, run)
    if run.full_share < _FULL:
        return Advice(_why_it_was_not_full(run), same_batch)
    if not runs_on_vllm(entry):  # only vLLM has a cache
        doubled = min(_LARGEST_BATCH, 2 * run.batch_size)
        return Advice("The engine's batch was full.", {"max_num_seqs": doubled})
    room = math.floor(run.batch_size * _CACHE_TO_AIM_AT / max(run.cache_share, 0.01))
    larger = min(_LARGEST_BATCH, 2 * run.batch_size, room)
    if larger <= run.batch_size:
        return Advice(
            "The engine itself: its batch was full, and its cache holds no more.", same_batch
        )
    limit = "The engine's batch was full, and its cache has room for a larger one."
    return Advice(limit, {"max_num_seqs": larger})


def _for_a_busy_cpu(entry: ModelEntry, run: ServiceRun) -> Advice:
    limit, same_batch = "The engine itself: it always had work.", {"max_num_seqs": run.batch_size}
    is_of_clips = run.media_seconds / run.jobs < 20
    if entry.family == "whisper" and entry.padding_seconds == 30 and is_of_clips:
        limit += " Less padding makes short clips quicker, but check its words on your own files."
        return Advice(limit, same_batch, {"padding_seconds": 15})
    return Advice(limit, same_batch)


def _why_it_was_not_full(run: ServiceRun) -> str:
    if run.machine_share >= _BUSY:
        needed = math.ceil(run.cores / max(run.full_share, 0.1))
        return f"The {run.cores} cores were all busy. Up to {needed} would fill the engine."
    if run.cores_by_role.get(JOB_PROCESSES, 0) >= _SATURATED * run.job_processes:
        more = 2 * run.job_processes
        return f"The job processes were all busy. Set OMNISPOOL_WORKER_JOB_PROCESSES={more}."
    if run.cores_by_role.get(MAIN, 0) >= _SATURATED:
        return "The worker's main process was busy. Run two workers, each with half of the GPU."
    if run.submitting_share >= _SATURATED:
        return "Jobs were done as fast as one API process took them. Run several."
    if run.jobs < 4 * run.batch_size:
        return "The run was too short to fill the batch. Raise --seconds."
    return "Jobs waited for their inputs and decoders. Raise OMNISPOOL_WORKER_SLOTS."
