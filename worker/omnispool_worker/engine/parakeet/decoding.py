"""Greedy decoding of a batch, for a token-and-duration transducer.

In each iteration, the joint network looks at one frame of each window and at the tokens so far. It
gives a token or a blank, and the number of frames to skip. transformers' `generate` has no limit on
the tokens of one frame, so it can repeat a digit without end.
"""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import torch

from omnispool_worker.engine.parakeet.boosting import TermMatcher
from omnispool_worker.engine.parakeet.messages import Boost, Token

Linear = Callable[[torch.Tensor], torch.Tensor]
# A function that builds a linear layer from its weight and bias.
MakeLinear = Callable[[torch.Tensor, torch.Tensor], Linear]

# The decoder runs this many iterations between checks for finished windows. On a GPU each check
# forces a sync, so checks are rarer there.
_ITERATIONS_BETWEEN_LOOKS = {"cpu": 2, "cuda": 32}


class _Predictor:
    """The LSTM that reads the tokens so far. Its state is a (window, part, unit) tensor.

    The parts are each layer's hidden state and cell, and lastly the projected output.
    """

    def __init__(self, source: Any, make_linear: MakeLinear) -> None:
        self._embeddings = source.embedding.weight.clone()
        self._layers = [
            (make_linear(from_input, input_bias), make_linear(from_hidden, hidden_bias))
            for from_input, from_hidden, input_bias, hidden_bias in source.lstm.all_weights
        ]
        projector = source.decoder_projector
        self._project = make_linear(projector.weight, projector.bias)
        empty = self._embeddings.new_zeros(1, 2 * len(self._layers) + 1, source.lstm.hidden_size)
        self.first_state = self(torch.tensor([source.blank_token_id], device=empty.device), empty)

    def __call__(self, tokens: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        below, parts = self._embeddings[tokens], []
        for index, (from_input, from_hidden) in enumerate(self._layers):
            gates = from_input(below) + from_hidden(state[:, 2 * index])
            enter, forget, _, leave = gates.sigmoid().chunk(4, dim=1)
            cell = forget * state[:, 2 * index + 1] + enter * gates.chunk(4, dim=1)[2].tanh()
            below = leave * cell.tanh()
            parts += [below, cell]
        return torch.stack([*parts, self._project(below)], dim=1)


class GreedyDecoder:
    def __init__(self, model: Any, make_linear: MakeLinear) -> None:
        config, head = model.config, model.joint.head
        self._predict = _Predictor(model.decoder, make_linear)
        self._joint = make_linear(head.weight, head.bias)
        self._blank, self._vocabulary_size = config.blank_token_id, config.vocab_size
        self._max_tokens_a_frame = config.max_symbols_per_step
        self._durations = torch.tensor(config.durations, device=head.weight.device)

    def __call__(self, windows: list[torch.Tensor], boosts: list[list[Boost]]) -> list[list[Token]]:
        """Returns the tokens of each window, given its encoded frames and its hint."""
        frames, device = torch.cat(windows), windows[0].device
        lengths = torch.tensor(list(map(len, windows)), device=device)
        # `running` lists the windows that are still being decoded. `at` and `ends` are each one's
        # current position and end, as indices into `frames`.
        running, ends = torch.arange(len(windows), device=device), lengths.cumsum(0)
        at = starts = ends - lengths
        stayed = torch.zeros_like(at)  # how many tokens the current frame has emitted
        state = after_first = self._predict.first_state.expand(len(windows), -1, -1)
        matcher = TermMatcher(boosts, device) if any(boosts) else None
        records = []
        while len(running):
            for _ in range(_ITERATIONS_BETWEEN_LOOKS[device.type]):
                joined = (frames[at.minimum(ends - 1)] + state[:, -1]).relu_()
                tokens, logprobs, durations = self._choose(self._joint(joined).float(), matcher)
                is_emitted = (tokens != self._blank) & (at < ends)
                records.append((is_emitted, running, tokens, logprobs, at, durations))
                state = torch.where(is_emitted[:, None, None], self._predict(tokens, state), state)
                if matcher:
                    matcher.advance(tokens, is_emitted)
                # A frame that emits the most tokens allowed is taken to be stuck repeating itself.
                # Roll the predictor's state back to just after that frame's first token.
                is_looping = is_emitted & (stayed + 1 >= self._max_tokens_a_frame)
                after_first = torch.where((stayed == 0)[:, None, None], state, after_first)
                state = torch.where(is_looping[:, None, None], after_first, state)
                skip = durations.maximum(~is_emitted | is_looping)
                at, stayed = at + skip, (stayed + 1) * (skip == 0)
            (kept,) = (at < ends).nonzero(as_tuple=True)
            if len(kept) < len(running):
                running, at, ends, stayed, state, after_first = (
                    each[kept] for each in (running, at, ends, stayed, state, after_first)
                )
                if matcher:
                    matcher.keep(kept)
        return list(map(self._without_loops, _tokens_by_window(records, starts.tolist())))

    def _without_loops(self, tokens: list[Token]) -> list[Token]:
        kept = []
        for _, group in groupby(tokens, key=lambda token: token.frame):
            own = list(group)
            kept += own if len(own) < self._max_tokens_a_frame else own[:1]
        return kept

    def _choose(
        self, output: torch.Tensor, matcher: TermMatcher | None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Returns each window's token, the model's own log-probability for it, and its duration."""
        logits = output[:, : self._vocabulary_size]
        tokens = logits.argmax(dim=1)
        if matcher:
            # A boost may replace one token with another, but never a blank. Otherwise the model
            # would write hinted terms where there is only silence.
            boosted = (logits + matcher.bonuses(logits)).argmax(dim=1)
            tokens = torch.where(tokens == self._blank, tokens, boosted)
        logprobs = logits.log_softmax(dim=1).gather(1, tokens[:, None])[:, 0]
        return tokens, logprobs, self._durations[output[:, self._vocabulary_size :].argmax(dim=1)]


def _tokens_by_window(
    records: list[tuple[torch.Tensor, ...]], starts: list[int]
) -> list[list[Token]]:
    is_emitted, *columns = map(torch.cat, zip(*records, strict=True))
    found: list[list[Token]] = [[] for _ in starts]
    for window, token, logprob, at, duration in zip(
        *(column[is_emitted].tolist() for column in columns), strict=True
    ):
        found[window].append(Token(token, logprob, at - starts[window], duration))
    return found
