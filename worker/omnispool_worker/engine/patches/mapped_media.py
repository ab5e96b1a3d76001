"""Lets vLLM's core take a request's features from a `MediaFile`.

The core expects them inside the request (v1/engine/core.py:1089), so they would be copied through
the worker's main process and a socket. Delete this patch when vLLM can take tensors in shared
memory from a process other than its front end.
"""

from typing import Any

from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.core import EngineCore

from omnispool_worker.engine.media_file import ADDRESS_ARGUMENT, read_features

_as_shipped = EngineCore.preprocess_add_request


def _map_and_preprocess(core: Any, request: EngineCoreRequest) -> Any:
    sampling = request.sampling_params  # None for an embedding request
    if address := ((sampling and sampling.extra_args) or {}).pop(ADDRESS_ARGUMENT, None):
        request.mm_features = read_features(**address)
    return _as_shipped(core, request)


def apply() -> None:
    """Wraps the method that reads each request. If that raises, only the request fails."""
    EngineCore.preprocess_add_request = _map_and_preprocess
