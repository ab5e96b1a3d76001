"""Forced alignment: a small Whisper reads a known text, and its attention locates each token."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn.functional import gelu
from transformers import (
    GenerationConfig,
    WhisperFeatureExtractor,
    WhisperModel,
    WhisperTokenizerFast,
)
from transformers.utils import logging

from omnispool_worker.helper_models.devices import DEVICE
from omnispool_worker.helper_models.messages import SpokenLanguage
from omnispool_worker.helper_models.words.warping import POSITION_SAMPLES
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples

_FEWEST_POSITIONS, _PADDING_POSITIONS = 500, 100
_TOKENS_A_PASS = 340
# A long text is decoded in several passes. Each repeats this many earlier tokens as context.
_EARLIER_TOKENS = 100
# Whether the CPU has bfloat16 instructions, which greatly speed up the encoder, the main cost.
_HAS_BFLOAT16 = DEVICE == "cpu" and any(
    map(torch.cpu.get_capabilities().get, ("avx512_bf16", "bf16"))
)


class Aligner:
    """Runs a small Whisper to get its alignment heads' cross-attention, or the spoken language."""

    def __init__(self, folder: str) -> None:
        logging.disable_progress_bar()
        self._model = WhisperModel.from_pretrained(folder, dtype=torch.float32).to(DEVICE).eval()
        self._model.encoder.to(torch.bfloat16 if _HAS_BFLOAT16 else torch.float32)
        self._features = WhisperFeatureExtractor.from_pretrained(folder)
        self._tokenizer = WhisperTokenizerFast.from_pretrained(folder)
        self._generation = GenerationConfig.from_pretrained(folder)
        self._heads: list[tuple[int, int]] = self._generation.alignment_heads
        self._projections: dict[tuple[str, int], torch.Tensor] = {}
        for layer in {layer for layer, _ in self._heads}:
            attention = self._model.decoder.layers[layer].encoder_attn
            attention.q_proj.register_forward_hook(self._keeper("queries", layer))
            attention.k_proj.register_forward_hook(self._keeper("keys", layer))

    def _keeper(self, name: str, layer: int) -> Callable[..., None]:
        heads = self._model.config.decoder_attention_heads

        def keep(_module: Any, _inputs: Any, output: torch.Tensor) -> None:
            self._projections[name, layer] = output[0].unflatten(-1, (heads, -1))

        return keep

    def tokens_of(self, text: str) -> list[int]:
        """Returns the text's tokens. What looks like a special token stays text."""
        tokens: list[int] = self._tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True
        )
        return tokens

    def attention(self, audio: Samples, tokens: list[int], language: str | None) -> Samples:
        """Returns the heads' mean (token, position) weights, and a last row for the text's end."""
        with torch.inference_mode():
            length = -(-len(audio) // POSITION_SAMPLES)
            encoded = self._encode(audio, length)
            prompt = self._prompt(encoded, language)
            rows = []
            for first in range(0, len(tokens) + 1, _TOKENS_A_PASS):
                earlier = tokens[max(0, first - _EARLIER_TOKENS) : first]
                self._decode(encoded, [*prompt, *earlier, *tokens[first : first + _TOKENS_A_PASS]])
                # A token's attention is in the row of the previous token, which predicts it.
                skipped = len(prompt) + len(earlier) - 1
                rows.append(self._weights(slice(skipped, skipped + _TOKENS_A_PASS), length))
            return np.asarray(torch.cat(rows).cpu())

    def identify_language(self, audio: Samples) -> SpokenLanguage:
        with torch.inference_mode():
            return self._language_of(self._encode(audio, -(-len(audio) // POSITION_SAMPLES)))

    def _language_of(self, encoded: torch.Tensor) -> SpokenLanguage:
        generation, embeddings = self._generation, self._model.decoder.embed_tokens.weight
        # The "no speech" token's name varies by model, but its id is "no timestamps" minus 1.
        tokens = [*generation.lang_to_id.values(), generation.no_timestamps_token_id - 1]
        scores = embeddings[tokens] @ self._decode(encoded, [generation.decoder_start_token_id])[0]
        codes = [name.strip("<|>") for name in generation.lang_to_id]
        chances = dict(zip(codes, scores[:-1].softmax(dim=0).tolist(), strict=True))
        return SpokenLanguage(chances, float(scores.softmax(dim=0)[-1]))

    def _encode(self, audio: Samples, length: int) -> torch.Tensor:
        """Runs the encoder's layers directly, since its `forward` demands padding to 30 s."""
        encoder = self._model.encoder
        positions = encoder.embed_positions.weight[
            : max(_FEWEST_POSITIONS, length + _PADDING_POSITIONS)
        ]
        features = self._features(
            audio,
            sampling_rate=SAMPLE_RATE,
            max_length=len(positions) * POSITION_SAMPLES,
            return_tensors="pt",
        )
        states = gelu(encoder.conv1(features.input_features.to(DEVICE, encoder.dtype)))
        states = gelu(encoder.conv2(states))
        states = states.transpose(1, 2) + positions
        for layer in encoder.layers:
            states = layer(states, None)
        return encoder.layer_norm(states).float()

    def _decode(self, encoded: torch.Tensor, tokens: list[int]) -> torch.Tensor:
        ids = torch.tensor([tokens], device=DEVICE)
        decoded = self._model.decoder(ids, encoder_hidden_states=encoded, use_cache=False)
        return decoded.last_hidden_state[0]

    def _weights(self, rows: slice, length: int) -> torch.Tensor:
        weights = []
        for layer, head in self._heads:
            queries = self._projections["queries", layer][rows, head]
            keys = self._projections["keys", layer][:length, head]
            weights.append((queries @ keys.T / queries.shape[-1] ** 0.5).softmax(dim=-1))
        return torch.stack(weights).mean(dim=0)

    def _prompt(self, encoded: torch.Tensor, language: str | None) -> list[int]:
        generation = self._generation
        if f"<|{language}|>" not in generation.lang_to_id:
            chances = self._language_of(encoded).probabilities
            language = max(chances, key=chances.__getitem__)
        return [
            generation.decoder_start_token_id,
            generation.lang_to_id[f"<|{language}|>"],
            generation.task_to_id["transcribe"],
            generation.no_timestamps_token_id,
        ]
