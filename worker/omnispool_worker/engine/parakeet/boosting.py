"""Favouring the phrases of a job's hint while decoding."""

import torch
from torch.nn.utils.rnn import pad_sequence

from omnispool_worker.engine.parakeet.messages import Boost


class PhraseMatcher:
    """Follows, for each window of a batch, which tokens would begin or continue a hinted phrase.

    A window's phrases lie end to end in one row, with a flag for each token that may come next.
    That is the shift-and algorithm, which needs no tree and so runs on the device.
    """

    def __init__(self, boosts: list[list[Boost]], device: torch.device) -> None:
        rows = [torch.tensor(own, dtype=torch.float32).view(-1, 3) for own in boosts]
        tokens, self._bonuses, starts = pad_sequence(rows, batch_first=True).to(device).unbind(2)
        self._tokens, self._starts = tokens.long(), starts.bool()
        self._expected = self._starts

    def bonuses(self, logits: torch.Tensor) -> torch.Tensor:
        """Returns what to add to each of these (window, token) scores."""
        earned = self._bonuses * self._expected
        return torch.zeros_like(logits).scatter_reduce_(1, self._tokens, earned, "amax")

    def advance(self, tokens: torch.Tensor, is_emitted: torch.Tensor) -> None:
        matched = self._expected & (self._tokens == tokens[:, None])
        following = self._starts | matched.roll(1, dims=1)
        self._expected = torch.where(is_emitted[:, None], following, self._expected)

    def keep(self, windows: torch.Tensor) -> None:
        """Forgets all but these windows."""
        self._tokens, self._bonuses = self._tokens[windows], self._bonuses[windows]
        self._starts, self._expected = self._starts[windows], self._expected[windows]
