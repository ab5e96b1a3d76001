"""How much memory a whole worker takes under load, not counting a GPU's, in gigabytes.

`omnispool up` chooses its models by these figures, and `omnispool doctor` checks against them.
"""

from omnispool.models.catalogue import ModelEntry
from omnispool_worker.engine.model_size import ModelSize

WORKER_GB = {"parakeet-v3": 3.7, "whisper-base": 4.3, "whisper-large-v3": 7.0}

_PARAKEET_V3_INT8_GB = 0.6


def parakeet_worker_gb(entry: ModelEntry, size: ModelSize) -> float:
    """Returns a CPU worker's memory: parakeet-v3's figure, adjusted for this model's weights."""
    weights_gb = size.weight_bytes(4 if entry.precision == "float32" else 1) / 1e9
    return WORKER_GB["parakeet-v3"] + round(weights_gb, 1) - _PARAKEET_V3_INT8_GB
