"""Qwen's models. Only widths, depths and token ids differ from the published configurations."""

import json
from copy import deepcopy

import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from tests.support.miniatures.common import (
    AUDIO_MODEL,
    TEXT_MODEL,
    byte_tokenizer,
    chatml_template,
    only_letters,
    write_json,
)

# The published head size, which the sections of the rotary positions add up to.
OMNI_TEXT_MODEL = TEXT_MODEL | {"hidden_size": 256, "num_key_value_heads": 1, "vocab_size": 320}
OMNI_PREPROCESSOR = {
    "feature_extractor_type": "WhisperFeatureExtractor",
    "image_processor_type": "Qwen2VLImageProcessor",
    "feature_size": 128,
    "hop_length": 160,
    "n_fft": 400,
    "n_samples": 4_800_000,
    "nb_max_frames": 30_000,
    "sampling_rate": 16_000,
    "return_attention_mask": True,
    "min_pixels": 3136,
    "max_pixels": 12_845_056,
    "merge_size": 2,
    "temporal_patch_size": 2,
}
TOKEN_ROLES = ("audio", "audio_bos", "audio_eos", "image", "video", "vision_bos", "vision_eos")


def _omni_tokenizer(folder, names, default_system):
    """Saves the tokenizer and the chat template. `names` are the tokens of `TOKEN_ROLES`."""
    tokens = {role: f"<|{name}|>" for role, name in zip(TOKEN_ROLES, names.split(), strict=True)}
    tokenizer = byte_tokenizer(**{f"{role}_token": token for role, token in tokens.items()})
    tokenizer.save_pretrained(folder)
    media = {
        kind: tokens[f"{around}_bos"] + tokens[kind] + tokens[f"{around}_eos"]
        for kind, around in (("audio", "audio"), ("image", "vision"), ("video", "vision"))
    }
    template = chatml_template(media, default_system)
    write_json(folder / "chat_template.json", {"chat_template": template})
    return tokenizer


def _marker_ids(tokenizer):
    return {
        "audio_start_token_id": tokenizer.audio_bos_token_id,
        "audio_end_token_id": tokenizer.audio_eos_token_id,
        "vision_start_token_id": tokenizer.vision_bos_token_id,
        "vision_end_token_id": tokenizer.vision_eos_token_id,
    }


def _save_omni(folder, model, thinker, speaking_parts):
    """Saves the model as if it could speak, as the published ones can, and returns a processor."""
    model.save_pretrained(folder)
    unused = {f"{part}.weight": torch.zeros(1) for part in speaking_parts}
    weights = load_file(folder / "model.safetensors") | unused
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    saved = json.loads((folder / "config.json").read_text())
    # transformers would write today's names for the keys, and the published files have older ones.
    config = {key: saved[key] for key in ("architectures", "model_type")}
    write_json(
        folder / "config.json", config | {"enable_audio_output": True, "thinker_config": thinker}
    )
    return hf.AutoProcessor.from_pretrained(folder)


def build_qwen2_audio(folder):
    torch.manual_seed(0)
    tokenizer = byte_tokenizer(["<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"])
    config = hf.Qwen2AudioConfig(
        audio_config=AUDIO_MODEL | {"num_mel_bins": 128, "initializer_range": 0.2},
        text_config=TEXT_MODEL | {"model_type": "qwen2", "vocab_size": len(tokenizer)},
        audio_token_index=tokenizer.convert_tokens_to_ids("<|AUDIO|>"),
    )
    model = hf.Qwen2AudioForConditionalGeneration(config).eval()
    only_letters(model.get_output_embeddings(), tokenizer)
    model.save_pretrained(folder)
    # transformers now nests the text model one level deeper than the published weights do.
    weights = load_file(folder / "model.safetensors")
    renamed = {name.replace(".model.model.", ".model."): value for name, value in weights.items()}
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})
    # Given no chat template, this processor takes the published one.
    processor = hf.Qwen2AudioProcessor(hf.WhisperFeatureExtractor(feature_size=128), tokenizer)
    processor.save_pretrained(folder)
    return model, processor


def build_omni(folder, broken=False):
    """`broken`: it says nothing but ids that its tokenizer lacks."""
    torch.manual_seed(0)
    names = "AUDIO audio_bos audio_eos IMAGE VIDEO vision_bos vision_eos"
    tokenizer = _omni_tokenizer(folder, names, "You are a helpful assistant.")
    rope = {"rope_type": "default", "type": "default", "mrope_section": [16, 24, 24]}
    thinker = _marker_ids(tokenizer) | {
        "text_config": OMNI_TEXT_MODEL | {"rope_scaling": rope, "rope_theta": 1e6},
        "audio_config": AUDIO_MODEL
        | {"num_mel_bins": 128, "n_window": 100, "output_dim": 256, "initializer_range": 0.2},
        "vision_config": {
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": 256,
            "fullatt_block_indexes": [1],
            "patch_size": 14,
            "window_size": 112,
            "tokens_per_second": 25,
            "initializer_range": 0.2,
        },
        "initializer_range": 0.2,
        "position_id_per_seconds": 25,
        "seconds_per_chunk": 2,
        "audio_token_index": tokenizer.audio_token_id,
        "image_token_index": tokenizer.image_token_id,
        "video_token_index": tokenizer.video_token_id,
    }
    config = hf.Qwen2_5OmniConfig(thinker_config=deepcopy(thinker), enable_audio_output=False)
    model = hf.Qwen2_5OmniForConditionalGeneration(config).eval()
    head = model.thinker.lm_head
    only_letters(head, tokenizer)
    if broken:
        head.weight.data.zero_()
        head.weight.data[-2:, 0] = torch.tensor([100, -100])
    own = {
        "processor_class": "Qwen2_5OmniProcessor",
        "chunk_length": 300,
        "patch_size": 14,
        "image_mean": [0.48145466, 0.4578275, 0.40821073],
        "image_std": [0.26862954, 0.26130258, 0.27577711],
    }
    write_json(folder / "preprocessor_config.json", OMNI_PREPROCESSOR | own)
    return model.thinker, _save_omni(folder, model, thinker, ["talker", "token2wav"])


def build_qwen3_omni(folder):
    torch.manual_seed(0)
    names = "audio_pad audio_start audio_end image_pad video_pad vision_start vision_end"
    tokenizer = _omni_tokenizer(folder, names, default_system=None)
    rope = {"rope_type": "default", "type": "default", "mrope_section": [24, 20, 20]}
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
    thinker = _marker_ids(tokenizer) | {
        "text_config": OMNI_TEXT_MODEL
        | experts
        | {
            "head_dim": 128,
            "norm_topk_prob": True,
            "shared_expert_intermediate_size": 0,
            "rope_scaling": rope | {"interleaved": True, "mrope_interleaved": True},
            "rope_theta": 1e6,
        },
        "audio_config": AUDIO_MODEL
        | {
            "num_mel_bins": 128,
            "n_window": 50,
            "n_window_infer": 800,
            "conv_chunksize": 500,
            "downsample_hidden_size": 16,
            "output_dim": 256,
            "initializer_range": 0.2,
        },
        "vision_config": {
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": 256,
            "deepstack_visual_indexes": [0],
            "apply_vit_abs_pos_embed": True,
            "image_size": 768,
            "patch_size": 16,
            "tokens_per_second": 2,
            "initializer_range": 0.2,
        },
        "initializer_range": 0.2,
        "position_id_per_seconds": 13,
        "seconds_per_chunk": 2,
        "audio_token_id": tokenizer.audio_token_id,
        "image_token_id": tokenizer.image_token_id,
        "video_token_id": tokenizer.video_token_id,
    }
    config = hf.Qwen3OmniMoeConfig(thinker_config=deepcopy(thinker), enable_audio_output=False)
    model = hf.Qwen3OmniMoeForConditionalGeneration(config).eval()
    only_letters(model.thinker.lm_head, tokenizer)
    own = {
        "processor_class": "Qwen3OmniMoeProcessor",
        "patch_size": 16,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    write_json(folder / "preprocessor_config.json", OMNI_PREPROCESSOR | own)
    return model.thinker, _save_omni(folder, model, thinker, ["talker", "code2wav"])
