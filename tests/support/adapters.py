"""Random LoRA adapters, saved as PEFT saves them."""

import json
import re
from copy import deepcopy


def make_adapter(model, folder, layers, *, seed, strength=0.02, rank=4):
    """Adapts the linear layers whose names match, and returns the model with that merged in."""
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(seed)
    merged, weights, alpha = deepcopy(model), {}, 2 * rank
    for name, layer in merged.named_modules():
        if isinstance(layer, torch.nn.Linear) and re.search(layers, name):
            down = strength * torch.randn(rank, layer.in_features)
            up = strength * torch.randn(layer.out_features, rank)
            layer.weight.data += alpha / rank * up @ down
            weights[f"base_model.model.{name}.lora_A.weight"] = down
            weights[f"base_model.model.{name}.lora_B.weight"] = up
    folder.mkdir()
    save_file(weights, folder / "adapter_model.safetensors")
    targets = sorted({name.split(".")[-3] for name in weights})
    configuration = {"peft_type": "LORA", "r": rank, "lora_alpha": alpha, "target_modules": targets}
    (folder / "adapter_config.json").write_text(json.dumps(configuration))
    return merged
