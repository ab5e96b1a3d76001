"""omnispool's vLLM plugin, which applies the patches in each process of an engine.

vLLM calls `register` in its front end, its core and its workers, through the entry point
`vllm.general_plugins`. That happens in every vLLM of this Python environment, so the plugin acts
only where `request_patches` has set a variable, which the engine's processes inherit.

vLLM carries on when a plugin is not installed, fails to import, or is missing from VLLM_PLUGINS.
Without the patch `encoder_order`, one customer could then get the transcript of another's audio.
So each process is asked which patches it has before the engine gets a request.
"""

import logging
import os
from importlib import import_module
from typing import Any

from omnispool.errors import SetupError
from omnispool_worker.engine.patches.table import PATCHES, PATCHES_VARIABLE, should_apply

# The plugin adds a method of this name to vLLM's core and workers. It is called through vLLM's RPC,
# to ask each process which patches it has applied.
_REPORT_METHOD = "omnispool_patches"

# A child of vLLM's logger, since no other logger is configured in the engine's processes.
log = logging.getLogger("vllm.omnispool")

_applied: list[str] = []


def register() -> None:
    """Applies the requested patches to this process, in order. vLLM may call it repeatedly."""
    if not (requested := _requested()):
        return
    from vllm.v1.engine.core import EngineCore
    from vllm.v1.worker.worker_base import WorkerBase

    for name in requested:
        if name not in _applied:
            import_module(f"{__package__}.{name}").apply()
            _applied.append(name)
            log.info("Applied the patch %s, which %s.", name, PATCHES[name].purpose)
    setattr(WorkerBase, _REPORT_METHOD, lambda _worker: _applied)
    setattr(
        EngineCore, _REPORT_METHOD, lambda core: [_applied, *core.collective_rpc(_REPORT_METHOD)]
    )


def request_patches(names: list[str], allow_untested: bool = False) -> None:
    """Has the plugin patch this process, and any engine that this process starts.

    Call it before making vLLM's arguments, which is when vLLM loads its plugins, once. Raises a
    SetupError if vLLM skips the plugin here, or is of a version that the patches don't know.
    """
    import vllm
    from vllm.plugins import load_general_plugins

    suitable = [name for name in names if should_apply(name, vllm.__version__, allow_untested)]
    for name in set(names) - set(suitable):
        log.warning("Left out the patch %s, which is not for vLLM %s.", name, vllm.__version__)
    os.environ[PATCHES_VARIABLE] = ",".join(suitable)
    load_general_plugins()
    if _applied != suitable:
        raise _not_patched("this process")


async def confirm_patches(core_client: Any) -> None:
    """Raises a SetupError unless each core of the engine, and each of its workers, is patched."""
    try:
        by_core = await core_client.call_utility_all_async(_REPORT_METHOD)
    except Exception as error:  # a process that skipped the plugin lacks the method
        raise _not_patched("the engine's processes") from error
    if any(applied != _requested() for processes in by_core for applied in processes):
        raise _not_patched("the engine's processes")


def _requested() -> list[str]:
    return list(filter(None, os.environ.get(PATCHES_VARIABLE, "").split(",")))


def _not_patched(where: str) -> SetupError:
    return SetupError(
        f"vLLM did not apply omnispool's patches in {where}, and without them jobs could get each "
        "other's answers. If VLLM_PLUGINS is set, add `omnispool` to it. Otherwise look for "
        '"Failed to load plugin" in the log, and install omnispool again.'
    )
