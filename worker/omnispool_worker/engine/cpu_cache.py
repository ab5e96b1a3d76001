"""The size of vLLM's KV cache on a CPU, where all of it is resident from the start."""

import math
from pathlib import Path
from typing import Any

from omnispool_worker.engine.configuration import GIB
from omnispool_worker.engine.model_size import read_model_size

_MOST_BYTES = 2 * GIB
# On a CPU, vLLM allocates its KV cache in blocks of this many tokens.
_BLOCK_TOKENS = 128
_BYTES_A_VALUE = 4  # float32
# The KV cache is sized for this share of a batch in which every request fills the context. Most
# requests are shorter, and vLLM makes a request wait if the cache is full.
_SHARE_OF_A_FULL_BATCH = 0.4


def cache_bytes_on_cpu(folder: Path, arguments: dict[str, Any]) -> int:
    context = arguments["max_model_len"]
    try:
        size = read_model_size(folder)
    except (OSError, ValueError, KeyError):
        return _MOST_BYTES
    if not isinstance(context, int) or context < 1:  # vLLM also takes "8k", and -1
        return _MOST_BYTES
    blocks = sum(math.ceil(tokens / _BLOCK_TOKENS) for tokens in (size.encoder_positions, context))
    block_bytes = _BLOCK_TOKENS * size.cache_per_token * _BYTES_A_VALUE
    request_bytes = blocks * block_bytes
    requests = max(2, math.ceil(_SHARE_OF_A_FULL_BATCH * arguments["max_num_seqs"]))
    # One request must always fit, beside the block that vLLM keeps for itself.
    return max(min(_MOST_BYTES, requests * request_bytes), request_bytes + block_bytes)
