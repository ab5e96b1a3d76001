"""Finding a model's LoRA adapters, and making room for them in vLLM."""

import json
from pathlib import Path
from typing import Any

from omnispool.errors import SetupError
from omnispool.models.catalogue import Entry, ModelEntry
from omnispool_worker.engine.weights import fetch_from_hub

_CONFIGURATION = "adapter_config.json"
_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the LoRA ranks that vLLM has kernels for


def fetch_adapters(entry: ModelEntry, *, download: bool = True) -> dict[str, Path]:
    """Returns each adapter's folder."""
    return {name: _fetch(adapter, download) for name, adapter in entry.adapters.items()}


def _fetch(adapter: Entry, download: bool) -> Path:
    folder = Path(adapter.weights).expanduser()
    if not (folder.is_dir() or adapter.weights_are_a_path):
        folder = fetch_from_hub(adapter, ["adapter_*"], ["*/*"], download=download)
    if not ((folder / _CONFIGURATION).exists() and any(folder.glob("adapter_model.*"))):
        raise SetupError(
            f"The adapter {adapter.name} needs {_CONFIGURATION} and adapter_model.safetensors in "
            f"{folder}, as PEFT saves them."
        )
    return folder.resolve()


def adapter_arguments(folders: dict[str, Path]) -> dict[str, Any]:
    """Returns the arguments with which vLLM holds all of these adapters at once."""
    if not folders:
        return {}
    rank = max(_highest_rank(name, folder) for name, folder in folders.items())
    return {
        "enable_lora": True,
        "max_lora_rank": next((each for each in _RANKS if each >= rank), _RANKS[-1]),
        # Add a slot that stays empty. vLLM gives a token without an adapter the index -1, which on
        # a CPU selects the last slot (vLLM's lora/ops/torch_ops/lora_ops.py:30).
        "max_loras": len(folders) + 1,
    }


def _highest_rank(name: str, folder: Path) -> int:
    try:
        configuration = json.loads((folder / _CONFIGURATION).read_bytes())
        return int(max([configuration["r"], *(configuration.get("rank_pattern") or {}).values()]))
    except (ValueError, KeyError, TypeError):
        raise SetupError(f"The {_CONFIGURATION} of {name} is not that of a LoRA adapter.") from None
