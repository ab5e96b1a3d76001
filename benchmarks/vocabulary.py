"""Text whose words are as unevenly common as those of speech."""

import numpy as np

_SIZE = 30_000
_ZIPF = np.cumsum(1 / np.arange(1, _SIZE + 1))


def word_of_rank(rank: int) -> str:
    """The commonest has rank 0."""
    return f"w{rank}"


def made_up_words(count: int, seed: int) -> list[str]:
    ranks = np.searchsorted(_ZIPF, np.random.default_rng(seed).random(count) * _ZIPF[-1])
    return list(map(word_of_rank, ranks.tolist()))
