"""Refuses a LoRA adapter of which vLLM would apply only a part.

vLLM checks only the last part of each weight's name, and then uses the weights for which it has a
layer (lora/model_manager.py:494). So it silently drops those for an encoder of sound or pictures,
and all of an adapter that was made for another model. Delete this patch when vLLM refuses these.
"""

from typing import Any

from vllm.lora.model_manager import LoRAModelManager

_as_shipped = LoRAModelManager._create_merged_loras_inplace


def _merge_and_check(manager: Any, adapter: Any) -> None:
    _as_shipped(manager, adapter)
    if unused := sorted(adapter.loras.keys() - manager.modules.keys()):
        raise ValueError(f"vLLM cannot adapt {len(unused)} of its layers, such as {unused[0]}.")


def apply() -> None:
    """Checks each adapter once its weights are named as vLLM's layers are."""
    LoRAModelManager._create_merged_loras_inplace = _merge_and_check
