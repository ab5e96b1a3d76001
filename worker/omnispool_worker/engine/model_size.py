"""How much memory a model needs, read from its files without loading it."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omnispool_worker.engine.weights import weight_files

# Parts that make speech, which vLLM does not load.
_UNUSED_PARTS = ("talker.", "token2wav.", "code2wav.", "tts.")
_FLOATS = ("F64", "F32", "F16", "BF16")
_TABLES_OF_THE_DECODER = ("thinker_config", "text_config", "llm_config")
# A model's config.json may omit values that equal these defaults of transformers' Llama and Qwen2.
_DEFAULTS = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32}


@dataclass(frozen=True)
class ModelSize:
    """Holds a model's sizes as numbers of values and not bytes, since the dtype is chosen later."""

    parameters: int
    quantised_bytes: int  # quantised weights keep their stored size, whatever the dtype
    cache_per_token: int
    activations_per_token: int
    # Each request takes this many extra KV cache positions, for cross-attention to the encoder.
    encoder_positions: int

    def weight_bytes(self, bytes_per_parameter: int) -> int:
        """Returns what the weights take once they are loaded."""
        return self.parameters * bytes_per_parameter + self.quantised_bytes


def read_model_size(folder: Path) -> ModelSize:
    """Reads the configuration and the weights' headers. Raises a ValueError or an OSError."""
    config = json.loads((folder / "config.json").read_bytes())
    parameters = quantised_bytes = 0
    for path in weight_files(folder):
        if path.suffix != ".safetensors":
            is_float32 = config.get("dtype", config.get("torch_dtype", "float32")) == "float32"
            parameters += path.stat().st_size // (4 if is_float32 else 2)
            continue
        for name, tensor in _tensors(path).items():
            if name.startswith(_UNUSED_PARTS):
                continue
            if tensor["dtype"] in _FLOATS:
                parameters += math.prod(tensor["shape"])
            else:
                quantised_bytes += tensor["data_offsets"][1] - tensor["data_offsets"][0]
    return ModelSize(parameters, quantised_bytes, *_decoder_sizes(config))


def _tensors(path: Path) -> dict[str, Any]:
    """Reads a safetensors header by hand, since that library needs torch for bfloat16."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > path.stat().st_size:
            raise ValueError(f"{path.name} is not a safetensors file")
        header: dict[str, Any] = json.loads(file.read(length))
    header.pop("__metadata__", None)
    end = max((tensor["data_offsets"][1] for tensor in header.values()), default=0)
    if path.stat().st_size < 8 + length + end:
        raise ValueError(f"{path.name} is cut short")
    return header


def _decoder_sizes(config: dict[str, Any]) -> tuple[int, int, int]:
    if "decoder_layers" in config:  # an encoder-decoder model such as Whisper
        width, inner = config["d_model"], config["encoder_ffn_dim"]
        cache = 2 * config["decoder_layers"] * width
        return cache, _activations(width, inner), config["max_source_positions"]
    for table in _TABLES_OF_THE_DECODER:
        config = config.get(table) or config
    config = _DEFAULTS | config
    width, heads = config["hidden_size"], config["num_attention_heads"]
    keys = (config.get("num_key_value_heads") or heads) * (config.get("head_dim") or width // heads)
    inner = config.get("intermediate_size")
    inner = inner if isinstance(inner, int) else 4 * width
    if isinstance(expert := config.get("moe_intermediate_size"), int):
        inner = max(inner, expert * (config.get("num_experts_per_tok") or 1))
    return 2 * config["num_hidden_layers"] * keys, _activations(width, inner), 0


def _activations(width: int, inner: int) -> int:
    """Estimates a layer's peak activations per token.

    The figure is doubled, to allow for the media encoders and for memory fragmentation.
    """
    return 2 * (6 * width + 3 * inner)
