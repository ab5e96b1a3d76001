import torch
import transformers as hf


def build_fine_tuned_whisper(folder):
    """whisper-tiny as people leave it: with no sense of time, new tokens and `.bin` weights."""
    torch.manual_seed(0)
    processor = hf.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    model = hf.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    first_time = processor.tokenizer.convert_tokens_to_ids("<|0.00|>")
    times = model.get_input_embeddings().weight.data[first_time:]
    times[:] = times.mean(dim=0)
    processor.tokenizer.add_tokens(["<cough>", "<laugh>", "<sigh>"])
    model.resize_token_embeddings(len(processor.tokenizer))
    model.config.save_pretrained(folder)
    processor.save_pretrained(folder)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
