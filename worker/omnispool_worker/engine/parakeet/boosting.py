"""Favouring the terms of a job's hint while decoding."""

import torch
from torch.nn.utils.rnn import pad_sequence

from omnispool_worker.engine.parakeet.messages import Boost


class TermMatcher:
    """Follows, for each window of a batch, which tokens would begin or continue a hinted term.

    It keeps a flag for each position in the terms, which is set if the latest tokens spell a term
    up to there. Unlike a trie, this needs only tensor operations, so it runs on the model's device.
    """

    def __init__(self, boosts: list[list[Boost]], device: torch.device) -> None:
        rows = [torch.tensor(own, dtype=torch.float32).view(-1, 4) for own in boosts]
        self._table = pad_sequence(rows, batch_first=True).to(device)
        places = 1 + max(boost.target for own in boosts for boost in own)
        self._reached = torch.zeros(len(boosts), places, device=device)
        self._reached[:, 0] = 1
        self.keep(torch.arange(len(boosts), device=device))

    def bonuses(self, logits: torch.Tensor) -> torch.Tensor:
        """Returns what to add to each of these (window, token) scores."""
        earned = self._table[:, :, 1] * self._reached.gather(1, self._sources)
        return torch.zeros_like(logits).scatter_reduce_(1, self._tokens, earned, "amax")

    def advance(self, tokens: torch.Tensor, is_emitted: torch.Tensor) -> None:
        taken = self._reached.gather(1, self._sources) * (self._tokens == tokens[:, None])
        reached = torch.zeros_like(self._reached).scatter_reduce_(1, self._targets, taken, "amax")
        reached[:, 0] = 1
        self._reached = torch.where(is_emitted[:, None], reached, self._reached)

    def keep(self, windows: torch.Tensor) -> None:
        """Forgets all but these windows."""
        self._table, self._reached = self._table[windows], self._reached[windows]
        self._tokens, _, self._sources, self._targets = self._table.long().unbind(2)
