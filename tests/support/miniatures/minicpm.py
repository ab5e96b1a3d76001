import json
import shutil

import torch
import transformers as hf
from safetensors.torch import save_file
from torch import nn
from transformers.models.idefics2.modeling_idefics2 import Idefics2VisionTransformer
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from tests.support.miniatures import minicpm_remote
from tests.support.miniatures.common import AUDIO_MODEL, TEXT_MODEL, byte_tokenizer, only_letters

VISION_MODEL = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 980,
    "patch_size": minicpm_remote.PATCH,
}
OTHER_TOKENS = [
    "<unk>",
    "<image_id>",
    "</image_id>",
    "<|spk|>",
    "<|tts_bos|>",
    "<|tts_eos|>",
    "<think>",
    "</think>",
]


def _weights(text_config, version, tokenizer):
    width = TEXT_MODEL["hidden_size"]
    llm = (
        hf.Qwen2ForCausalLM(hf.Qwen2Config(**text_config))
        if version == "2.6"
        else hf.Qwen3ForCausalLM(hf.Qwen3Config(**text_config))
    )
    only_letters(llm.lm_head, tokenizer)
    resampler = nn.ModuleDict({name: nn.LayerNorm(width) for name in ("ln_q", "ln_kv", "ln_post")})
    resampler["kv_proj"] = nn.Linear(VISION_MODEL["hidden_size"], width, bias=False)
    resampler["attn"] = nn.MultiheadAttention(width, 1)
    resampler.query = nn.Parameter(torch.randn(minicpm_remote.QUERIES, width))
    resampler.proj = nn.Parameter(torch.randn(width, width) / 8)
    projection = {
        "linear1": nn.Linear(AUDIO_MODEL["d_model"], width),
        "linear2": nn.Linear(width, width),
    }
    parts = {
        "llm": llm,
        "vpm": Idefics2VisionTransformer(hf.Idefics2VisionConfig(**VISION_MODEL)),
        "resampler": resampler,
        "apm": WhisperEncoder(hf.WhisperConfig(**AUDIO_MODEL, init_std=0.2)),
        "audio_projection_layer": nn.ModuleDict(projection),
    }
    return nn.ModuleDict(parts).state_dict()


def build_minicpm(folder, version):
    torch.manual_seed(0)
    tokenizer = byte_tokenizer([*minicpm_remote.MARKERS.values(), *OTHER_TOKENS])
    tokenizer.save_pretrained(folder)
    shutil.copy(minicpm_remote.__file__, folder / "remote.py")
    text_config = TEXT_MODEL | {
        "vocab_size": len(tokenizer),
        "head_dim": 64,
        "attention_bias": False,
    }
    save_file(_weights(text_config, version, tokenizer), folder / "model.safetensors")

    def write(name, content):
        path = folder / name
        path.write_text(
            json.dumps((json.loads(path.read_text()) if path.exists() else {}) | content)
        )

    write(
        "config.json",
        text_config
        | {
            "model_type": "minicpmo",
            "architectures": ["MiniCPMO"],
            "auto_map": {"AutoConfig": "remote.MiniCPMOConfig"},
            "version": version,
            "image_size": 448,
            "patch_size": minicpm_remote.PATCH,
            "slice_config": {"max_slice_nums": 9},
            "vision_batch_size": 16,
            "query_num": minicpm_remote.QUERIES,
            "drop_vision_last_layer": False,
            "audio_pool_step": 2 if version == "2.6" else 5,
            "audio_chunk_length": 1.0,
            "vision_config": VISION_MODEL,
            "audio_config": AUDIO_MODEL,
        },
    )
    write(
        "tokenizer_config.json",
        {
            "tokenizer_class": "MiniCPMOTokenizerFast",
            "auto_map": {"AutoTokenizer": [None, "remote.MiniCPMOTokenizerFast"]},
        },
    )
    classes = {"AutoProcessor": "MiniCPMOProcessor", "AutoImageProcessor": "MiniCPMVImageProcessor"}
    extractor = "WhisperFeatureExtractor"
    if version != "2.6":
        extractor = classes["AutoFeatureExtractor"] = "MiniCPMAAudioProcessor"
    write(
        "preprocessor_config.json",
        {
            "processor_class": "MiniCPMOProcessor",
            "image_processor_type": "MiniCPMVImageProcessor",
            "feature_extractor_type": extractor,
            "auto_map": {auto: f"remote.{name}" for auto, name in classes.items()},
            "max_slice_nums": 9,
            "scale_resolution": 448,
            "patch_size": minicpm_remote.PATCH,
            "use_image_id": True,
            "image_feature_size": minicpm_remote.QUERIES,
            "version": float(version),
        },
    )
