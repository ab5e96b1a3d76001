import json

from tokenizers.pre_tokenizers import ByteLevel
from transformers import Qwen2Tokenizer

TEXT_MODEL = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 32768,
    # Large, so that the output depends visibly on the input.
    "initializer_range": 0.2,
    "tie_word_embeddings": False,
}
AUDIO_MODEL = {
    "d_model": 64,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 256,
}


def byte_tokenizer(special=(), **named):
    """One token for each byte, and the chat markers."""
    vocabulary = {symbol: index for index, symbol in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = Qwen2Tokenizer(
        vocab=vocabulary, merges=[], eos_token="<|im_end|>", extra_special_tokens=named
    )
    tokenizer.add_tokens(["<|endoftext|>", "<|im_start|>", *special], special_tokens=True)
    return tokenizer


def only_letters(head, tokenizer):
    """Make a language model's head say letters and never stop, so that answers can be compared."""
    letters = tokenizer.convert_tokens_to_ids(list("abcdefghijklmnopqrstuvwxyz"))
    kept = head.weight.data[letters].clone()
    head.weight.data.zero_()
    head.weight.data[letters] = kept


def write_json(path, content):
    path.write_text(json.dumps(content))


def chatml_template(media, default_system):
    """A template with the form of Qwen's. `media` gives what stands for each kind of part."""
    opening = f"<|im_start|>system\n{default_system}<|im_end|>\n" if default_system else ""
    return (
        f"{{% if messages[0].role != 'system' %}}{opening}{{% endif %}}"
        "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
        "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
        "{% for part in ([{'text': turn.content}] if turn.content is string else turn.content) %}"
        f"{{{{ part.text or {json.dumps(media)}[part.type] }}}}"
        "{% endfor %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
