"""Whisper's decoding rules, as a vLLM logits processor. It runs inside the engine.

vLLM has none, and without them timestamps run backwards or stop. They also let one request both
detect the language and transcribe, where two would run the encoder twice.
"""

from typing import Any

import torch
from vllm.v1.sample.logits_processor import LogitsProcessor
from vllm.v1.sample.logits_processor.builtin import process_dict_updates

from omnispool_worker.families.whisper_tokens import WhisperTokens

# The prompt from its start token on, vLLM's live list of the output, and the request's options.
_Row = tuple[list[int], list[int], dict[str, Any]]


class WhisperRules(LogitsProcessor):  # type: ignore[misc]
    """Masks the tokens that Whisper's grammar does not allow next."""

    def __init__(self, vllm_config: Any, device: torch.device, is_pin_memory: bool) -> None:
        config = vllm_config.model_config.hf_config
        self._tokens = WhisperTokens.of(config)
        self._rows: dict[int, _Row] = {}
        self._mark_ids = torch.arange(self._tokens.end, config.vocab_size, device=device)
        # Symbols that only begin notes such as "(music)". The list also names control tokens.
        listed = vllm_config.model_config.try_get_generation_config().get("suppress_tokens") or []
        not_speech = [token for token in listed if token < self._tokens.end]
        self._not_speech = torch.tensor(not_speech, dtype=torch.long, device=device)

    def is_argmax_invariant(self) -> bool:
        """Tells vLLM that these rules matter to greedy decoding too."""
        return False

    def update_state(self, batch_update: Any) -> None:
        """Follows the requests that join, leave or move in the batch."""
        process_dict_updates(self._rows, batch_update, self._new_row)

    def _new_row(self, params: Any, prompt: list[int] | None, output: list[int]) -> _Row | None:
        if not prompt or self._tokens.start not in prompt or not params.extra_args:
            return None
        return prompt[prompt.index(self._tokens.start) :], output, params.extra_args

    def apply(self, logits: torch.Tensor) -> torch.Tensor:
        """Masks one step's logits in place."""
        if not self._rows:
            return logits
        end, first_time = self._tokens.end, self._tokens.first_time
        ranges = [(0, logits.shape[1], 0, 0)] * len(logits)
        for row, (prompt, output, options) in self._rows.items():
            so_far = prompt + output
            ranges[row] = self._tokens.allowed_next(
                so_far, options["task"], options["speech_until"]
            )
            if len(so_far) == 1:
                self._weigh_languages(logits[row], options["languages"], options["language_biases"])
        bounds = torch.tensor(ranges, device=logits.device)[:, :, None]
        # Text is allowed whole or not at all, so only the few ids after it need a mask each.
        text, marks, ids = logits[:, :end], logits[:, end:], self._mark_ids
        allowed = (ids >= bounds[:, 0]) & (ids < bounds[:, 1])
        allowed |= (ids >= bounds[:, 2]) & (ids < bounds[:, 3])
        marks.masked_fill_(~allowed, -torch.inf)
        text[:, self._not_speech] = -torch.inf
        no_text = bounds[:, 0, 0] > 0
        best_other = torch.maximum(
            text.amax(-1).masked_fill_(no_text, -torch.inf), logits[:, end:first_time].amax(-1)
        )
        # A timestamp's probability is spread over its neighbours, so they are weighed together.
        time_is_due = logits[:, first_time:].logsumexp(-1) > best_other
        logits[:, end:first_time].masked_fill_(time_is_due[:, None], -torch.inf)
        text += torch.where(no_text | time_is_due, -torch.inf, 0.0)[:, None]
        return logits

    def _weigh_languages(
        self, logits: torch.Tensor, allowed: list[int], biases: list[tuple[int, float]]
    ) -> None:
        languages = self._tokens.languages
        changes = dict.fromkeys(languages, -torch.inf if allowed else 0.0)
        changes |= dict.fromkeys(allowed, 0.0) | dict(biases)
        logits[languages.start : languages.stop] += logits.new_tensor(list(changes.values()))
