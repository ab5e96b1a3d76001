"""Starting a model's engine by itself, to show why its worker does not start."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from omnispool.models.catalogue import ModelEntry
from omnispool_worker.engine.host import EngineHost
from omnispool_worker.engine.interface import Engine
from omnispool_worker.families import FAMILIES
from omnispool_worker.preflight.canary import run_canary


def try_starting(entry: ModelEntry, launch: Callable[[], Engine], stall_seconds: float) -> None:
    """Starts the engine as a worker does, runs the canary and stops it. Raises a SetupError."""
    host = EngineHost(launch, stall_seconds, entry.name, on_change=lambda: None)

    async def canary() -> None:
        await run_canary(entry, FAMILIES[entry.family](host.engine.model), host)
        logging.getLogger("vllm").setLevel(logging.CRITICAL)  # it would report our stop as a crash
        raise _Ready

    with suppress(_Ready):
        asyncio.run(host.run(canary))


class _Ready(Exception):
    """Raised once the canary has passed, to make `EngineHost.run` stop the engine and exit."""
