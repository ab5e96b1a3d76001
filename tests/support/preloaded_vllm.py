"""Imports what a worker on real vLLM needs, in the process that `forked_workers` forks from."""

import gc
from importlib import import_module

from omnispool_worker.engine.configuration import prepare_environment
from tests.support.forked_workers import WITHOUT_COMPILING

prepare_environment(WITHOUT_COMPILING)
for module in (
    "omnispool_worker.main",
    "omnispool_worker.lifecycle",
    "omnispool_worker.preflight.checks",
    "omnispool_worker.engine.vllm_engine",
    "vllm.v1.engine.core",
    "vllm.v1.worker.gpu_worker",
    "vllm.v1.worker.gpu_model_runner",
):
    import_module(module)
# vLLM inspects a model's class in a new process, to keep CUDA out of the one that it may fork.
import_module("vllm.model_executor.models.registry")._run_in_subprocess = lambda work: work()
gc.freeze()
