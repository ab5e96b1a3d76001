"""Whisper's decoding rules, as a vLLM logits processor that runs inside the engine.

vLLM has no such rules, and without them timestamps run backwards or stop. They also let one request
both detect the language and transcribe, where two would run the encoder twice. Each iteration works
on whole arrays and reads nothing back from the device, so it costs about the same at any batch
size, and the host can prepare the next iteration while the device is busy.
"""

from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.utils.torch_utils import async_tensor_h2d
from vllm.v1.sample.logits_processor import LogitsProcessor, MoveDirectionality

from omnispool_worker.engine.whisper_tokens import AT_LANGUAGE, DECODING_STATE, WhisperTokens


class WhisperRules(LogitsProcessor):  # type: ignore[misc]
    """Masks the tokens that Whisper's grammar does not allow next."""

    def __init__(self, vllm_config: Any, device: torch.device, is_pin_memory: bool) -> None:
        model, rows = vllm_config.model_config, vllm_config.scheduler_config.max_num_seqs
        self._tokens = tokens = WhisperTokens.of(cached_tokenizer_from_config(model))
        self._device = device
        self._rows = np.zeros(
            rows,
            [
                ("is_ours", np.bool_),
                ("tokens_seen", np.int64),
                ("state", DECODING_STATE),
                ("language_biases", np.float32, len(tokens.languages)),
            ],
        )
        # The output tokens of each row's request. vLLM appends to these lists as it generates.
        self._outputs: list[list[int]] = [[] for _ in range(rows)]
        self._mark_ids = torch.arange(tokens.end, tokens.times.stop, device=device)
        # `suppress_tokens` lists symbols that begin annotations such as "(music)", and also control
        # tokens. Only the symbols are banned here, since `allowed_next` decides the control tokens.
        listed = model.try_get_generation_config().get("suppress_tokens") or []
        not_speech = [token for token in listed if token < tokens.end]
        self._not_speech = torch.tensor(not_speech, dtype=torch.long, device=device)

    def is_argmax_invariant(self) -> bool:
        """Tells vLLM that these rules matter to greedy decoding too."""
        return False

    def update_state(self, batch_update: Any) -> None:
        """Follows the requests that leave, join or move in the batch, in vLLM's order."""
        if not batch_update:
            return
        for row in batch_update.removed:
            self._clear(row)
        for row, params, _prompt, output in batch_update.added:
            self._clear(row)
            if "task" in (params.extra_args or {}):
                self._add(row, params.extra_args, output)
        for one, other, direction in batch_update.moved:
            self._rows[[one, other]] = self._rows[[other, one]]
            self._outputs[one], self._outputs[other] = self._outputs[other], self._outputs[one]
            if direction != MoveDirectionality.SWAP:
                self._clear(one)

    def _clear(self, row: int) -> None:
        self._rows[row], self._outputs[row] = 0, []

    def _add(self, row: int, options: dict[str, Any], output: list[int]) -> None:
        self._outputs[row] = output
        entry, languages = self._rows[row], self._tokens.languages
        entry["is_ours"] = True
        for name in ("position", "task", "timed", "speech_until"):
            entry["state"][name] = options[name]
        biases = entry["language_biases"]
        if options["languages"]:
            biases[:] = -np.inf
            biases[np.array(options["languages"]) - languages.start] = 0
        for token, bias in options["language_biases"]:
            biases[token - languages.start] = bias
        # A request that resumes after preemption already has output, so replay that into the state.
        # Leave out the last token, which may not have been copied from the device yet.
        for token in output[:-1]:
            self._tokens.advance(self._rows["state"], np.array([row]), np.array([token]))
            entry["tokens_seen"] += 1

    def apply(self, logits: torch.Tensor) -> torch.Tensor:
        """Masks the logits for the batch's next tokens, in place."""
        rows, tokens = self._rows[: len(logits)], self._tokens
        if not rows["is_ours"].any():
            return logits
        self._read_new_tokens(rows)
        at_language = rows["is_ours"] & (rows["state"]["position"] == AT_LANGUAGE)
        if at_language.any():
            biases = np.where(at_language[:, None], rows["language_biases"], 0)
            logits[:, tokens.languages.start : tokens.languages.stop] += self._to_device(biases)
        bounds = tokens.allowed_next(rows["state"])
        bounds[~rows["is_ours"]] = (0, tokens.times.stop, 0, 0)
        self._mask(logits, self._to_device(bounds)[:, :, None])
        return logits

    def _read_new_tokens(self, rows: np.ndarray) -> None:
        outputs = self._outputs[: len(rows)]
        has_grown = np.fromiter(map(len, outputs), np.int64) > rows["tokens_seen"]
        newest = np.fromiter(map(itemgetter(-1), compress(outputs, has_grown)), np.int64)
        self._tokens.advance(rows["state"], has_grown, newest)
        rows["tokens_seen"] += has_grown

    def _to_device(self, values: np.ndarray) -> torch.Tensor:
        # This copies from pinned memory without blocking, as vLLM's own processors do.
        return async_tensor_h2d(values, device=self._device)

    def _mask(self, logits: torch.Tensor, bounds: torch.Tensor) -> None:
        end, times, ids = self._tokens.end, self._tokens.times, self._mark_ids
        # Text tokens are allowed or banned as a group, so only the control and time tokens need a
        # mask for each id.
        allowed = (ids >= bounds[:, 0]) & (ids < bounds[:, 1])
        allowed |= (ids >= bounds[:, 2]) & (ids < bounds[:, 3])
        logits[:, end : times.stop].masked_fill_(~allowed, -torch.inf)
        texts = [part for part in (logits[:, :end], logits[:, times.stop :]) if part.shape[1]]
        logits.index_fill_(1, self._not_speech, -torch.inf)
        no_text = bounds[:, 0, 0] > 0
        best_other = logits[:, end : times.start].amax(-1)
        for text in texts:
            best_other = torch.maximum(best_other, text.amax(-1).masked_fill_(no_text, -torch.inf))
        # Force a timestamp if all timestamps together are likelier than any other token. They are
        # summed because the probability is spread over neighbouring times.
        time_is_due = logits[:, times.start : times.stop].logsumexp(-1) > best_other
        logits[:, end : times.start].masked_fill_(time_is_due[:, None], -torch.inf)
        against_text = torch.zeros_like(best_other).masked_fill_(no_text | time_is_due, -torch.inf)
        for text in texts:
            text += against_text[:, None]
