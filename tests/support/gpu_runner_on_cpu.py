"""The recording worker, with the model runner and the scheduler that vLLM uses on a GPU.

The V2 runner's bookkeeping is written in Triton, so Triton's interpreter runs it here. The engine's
core imports this module again as it starts, and so gets the same changes.
"""

import os
import sys
from importlib import import_module
from types import SimpleNamespace

from omnispool_worker.engine.configuration import prepare_environment


def _interpret_triton():
    os.environ["TRITON_INTERPRET"] = "1"
    from triton.backends import backends

    backends["cpu"] = SimpleNamespace(driver=None)  # vLLM looks for it before it trusts Triton
    import_module("vllm.triton_utils")
    del backends["cpu"]


def _schedule_asynchronously():
    from vllm.platforms.cpu import CpuPlatform

    as_shipped = CpuPlatform.check_and_update_config

    def update(config):
        as_shipped(config)
        config.scheduler_config.async_scheduling = True

    CpuPlatform.check_and_update_config = staticmethod(update)


prepare_environment({"TORCH_COMPILE_DISABLE": "1"})
if os.environ.get("VLLM_USE_V2_MODEL_RUNNER") == "1":
    _interpret_triton()
_schedule_asynchronously()

if __name__ == "__main__":
    from omnispool_cli.commands.components import worker
    from omnispool_worker import main
    from tests.support.recording import recording

    main.launch_engine = recording(main.launch_engine)
    worker(sys.argv[1])
