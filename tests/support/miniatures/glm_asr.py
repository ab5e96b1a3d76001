import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from tests.support.miniatures.common import TEXT_MODEL, byte_tokenizer, only_letters

# The published form of a prompt: each turn opens with its role and a new line, and nothing ends it.
TEMPLATE = (
    "{% for turn in messages %}<|{{ turn.role }}|>\n{{ turn.content }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{{ '\\n' }}{% endif %}"
)
TOKENS = ["<|pad|>", "<|begin_of_audio|>", "<|end_of_audio|>", "<|user|>", "<|assistant|>"]


def build_glm_asr(folder):
    torch.manual_seed(0)
    tokenizer = byte_tokenizer(TOKENS)
    tokenizer.chat_template = TEMPLATE
    audio = {"hidden_size": 64, "intermediate_size": 256, "initializer_range": 0.2}
    config = hf.GlmAsrConfig(
        audio_config=audio | {"num_hidden_layers": 1, "num_attention_heads": 2},
        text_config=TEXT_MODEL | {"vocab_size": len(tokenizer), "eos_token_id": None},
        audio_token_id=tokenizer.convert_tokens_to_ids("<|pad|>"),
        tie_word_embeddings=False,
    )
    model = hf.GlmAsrForConditionalGeneration(config).eval()
    only_letters(model.get_output_embeddings(), tokenizer)
    model.save_pretrained(folder)
    # transformers now nests the text model one level deeper than the published weights do.
    weights = load_file(folder / "model.safetensors")
    renamed = {name.replace(".model.model.", ".model."): value for name, value in weights.items()}
    save_file(renamed, folder / "model.safetensors", {"format": "pt"})
    processor = hf.GlmAsrProcessor(
        hf.WhisperFeatureExtractor(feature_size=128), tokenizer, chat_template=TEMPLATE
    )
    processor.save_pretrained(folder)
    return model, processor
