"""The worker's side of the processes that run helper models.

No process is started, and no weights are fetched, until a job needs them.
"""

import asyncio
import os
from typing import Any

import structlog

from omnispool.errors import Code, PermanentFault, SetupError, TransientFault
from omnispool.models.catalogue import HelperRole
from omnispool.runtime.process_pool import ProcessFailed, ProcessPool
from omnispool.settings import Settings
from omnispool_worker.helper_models.messages import HELPER_MESSAGES, Command, Weights
from omnispool_worker.helper_models.weights import (
    chosen_entry,
    fetch_helper_weights,
    is_on_the_hub,
    unavailable,
)
from omnispool_worker.media.decoder.messages import Failure
from omnispool_worker.media.decoder.pool import ENVIRONMENT

log = structlog.get_logger()

_MOST_ON_CPU, _MOST_ON_GPU = 4, 2
# A failed download is remembered this long, so that queued jobs don't each ask the hub again.
_SECONDS_BEFORE_FETCHING_AGAIN = 10
# A helper process is stopped after idling this long. It holds half a gigabyte or more, but a new
# one takes seconds to start.
_IDLE_SECONDS = 300


class ModelHelpers:
    """Fetches helper models, and starts and reuses their processes."""

    def __init__(self, settings: Settings, device: str) -> None:
        usual = (
            _MOST_ON_GPU if device == "cuda" else min(_MOST_ON_CPU, len(os.sched_getaffinity(0)))
        )
        # The most helper processes to run at once. Callers enforce this limit, not this class.
        self.capacity = settings.worker_model_helpers or usual
        self._settings = settings
        self._pool = ProcessPool(
            str(__package__),
            HELPER_MESSAGES,
            _environment(device),
            idle_seconds=_IDLE_SECONDS,
        )
        self._fetches: dict[HelperRole, asyncio.Task[Weights]] = {}

    async def weights(self, role: HelperRole) -> Weights:
        """Returns the model for a role, or raises a fault that says why there is none."""
        if role not in self._fetches:
            self._fetches[role] = asyncio.create_task(self._fetch(role))
        return await asyncio.shield(self._fetches[role])  # other jobs may be waiting for this fetch

    async def _fetch(self, role: HelperRole) -> Weights:
        entry = None
        try:
            entry = await asyncio.to_thread(chosen_entry, self._settings, role)
            log.info("fetching helper model", role=role, model=entry.name)
            return Weights(entry, str(await asyncio.to_thread(fetch_helper_weights, entry)))
        except (SetupError, OSError) as error:
            loop = asyncio.get_running_loop()
            loop.call_later(_SECONDS_BEFORE_FETCHING_AGAIN, self._fetches.pop, role)
            fault = unavailable(role, str(error))
            if entry and is_on_the_hub(entry):  # a download may well succeed at the next attempt
                raise TransientFault(fault.code, fault.message) from None
            raise fault from None

    async def call(self, command: Command) -> Any:
        """Runs the command in a helper process. A process that crashes or hangs is replaced."""
        try:
            async with self._pool.connect() as helper:
                helper.send(command)
                answer = await helper.receive(self._settings.engine_stall_seconds)
        except ProcessFailed as failure:
            what = "made no progress" if failure.hung else "crashed or ran out of memory"
            message = f"The process for word times, speakers, names and text on screen {what}. "
            message += "See the worker's log."
            raise TransientFault(Code.ENGINE_ERROR, message) from None
        if isinstance(answer, Failure):
            raise PermanentFault(answer.code, answer.message)
        return answer


def _environment(device: str) -> dict[str, str]:
    environment = ENVIRONMENT | {
        "HF_HUB_OFFLINE": "1",
        "TOKENIZERS_PARALLELISM": "false",
        # By default oneDNN and torch each cache kernels for 1,024 input shapes. That wastes memory,
        # since few audio lengths occur twice.
        "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
        "LRU_CACHE_CAPACITY": "64",
        # Make glibc keep freed memory, so that each model layer's output costs no new page faults.
        # The thresholds are higher than a media decoder's, since these buffers are larger.
        "MALLOC_MMAP_THRESHOLD_": str(32 * 1024**2),
        "MALLOC_TRIM_THRESHOLD_": str(64 * 1024**2),
        # Order GPUs as the engine does, so that CUDA_VISIBLE_DEVICES selects the same card.
        "CUDA_DEVICE_ORDER": os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID"),
    }
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES") if device == "cuda" else ""
    return environment if gpus is None else environment | {"CUDA_VISIBLE_DEVICES": gpus}
