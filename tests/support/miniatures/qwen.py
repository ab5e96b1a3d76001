import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from tests.support.miniatures.common import AUDIO_MODEL, TEXT_MODEL, byte_tokenizer, only_letters

AUDIO_TOKENS = {
    "audio_token": "<|AUDIO|>",
    "audio_bos_token": "<|audio_bos|>",
    "audio_eos_token": "<|audio_eos|>",
}
VISION_TOKENS = {
    "image_token": "<|IMAGE|>",
    "video_token": "<|VIDEO|>",
    "vision_bos_token": "<|vision_bos|>",
    "vision_eos_token": "<|vision_eos|>",
}


def build_qwen2_audio(folder):
    torch.manual_seed(0)
    tokenizer = byte_tokenizer(**AUDIO_TOKENS)
    config = hf.Qwen2AudioConfig(
        audio_config=AUDIO_MODEL | {"num_mel_bins": 128, "initializer_range": 0.2},
        text_config=TEXT_MODEL | {"model_type": "qwen2", "vocab_size": len(tokenizer)},
        audio_token_index=tokenizer.audio_token_id,
    )
    model = hf.Qwen2AudioForConditionalGeneration(config).eval()
    only_letters(model.get_output_embeddings(), tokenizer)
    model.save_pretrained(folder)
    # transformers now nests the text model one level deeper than the published weights do.
    weights = load_file(folder / "model.safetensors")
    renamed = {name.replace(".model.model.", ".model."): value for name, value in weights.items()}
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})
    processor = hf.Qwen2AudioProcessor(hf.WhisperFeatureExtractor(feature_size=128), tokenizer)
    processor.save_pretrained(folder)
    return model, processor


def build_omni(folder, broken=False):
    """`broken`: it says nothing but ids that its tokenizer lacks."""
    torch.manual_seed(0)
    tokenizer = byte_tokenizer(**AUDIO_TOKENS, **VISION_TOKENS)
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [8, 12, 12]}
    thinker = {
        "text_config": TEXT_MODEL | {"vocab_size": 320, "rope_parameters": rope},
        "audio_config": AUDIO_MODEL | {"output_dim": 128, "initializer_range": 0.2},
        "vision_config": {
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": 128,
            "fullatt_block_indexes": [1],
            "tokens_per_second": 25,
            "initializer_range": 0.2,
        },
        "initializer_range": 0.2,
        "audio_token_index": tokenizer.audio_token_id,
        "image_token_index": tokenizer.image_token_id,
        "video_token_index": tokenizer.video_token_id,
        "audio_start_token_id": tokenizer.audio_bos_token_id,
        "audio_end_token_id": tokenizer.audio_eos_token_id,
        "vision_start_token_id": tokenizer.vision_bos_token_id,
        "vision_end_token_id": tokenizer.vision_eos_token_id,
    }
    config = hf.Qwen2_5OmniConfig(thinker_config=thinker, enable_audio_output=False)
    model = hf.Qwen2_5OmniForConditionalGeneration(config).eval()
    head = model.thinker.lm_head
    only_letters(head, tokenizer)
    if broken:
        head.weight.data.zero_()
        head.weight.data[-2:, 0] = torch.tensor([100, -100])
    model.save_pretrained(folder)
    processor = hf.Qwen2_5OmniProcessor(
        hf.Qwen2VLImageProcessor(),
        hf.Qwen2VLVideoProcessor(),
        hf.WhisperFeatureExtractor(feature_size=128, chunk_length=300),
        tokenizer,
    )
    processor.save_pretrained(folder)
    return model.thinker, processor
