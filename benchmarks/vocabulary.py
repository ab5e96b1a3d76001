"""Made-up text whose word frequencies follow Zipf's law, as those of speech do."""

import numpy as np

_SIZE = 30_000
_ZIPF = np.cumsum(1 / np.arange(1, _SIZE + 1))


def word_of_rank(rank: int) -> str:
    """Returns the made-up word with this rank. The commonest word has rank 0."""
    return f"w{rank}"


def made_up_words(count: int, seed: int) -> list[str]:
    ranks = np.searchsorted(_ZIPF, np.random.default_rng(seed).random(count) * _ZIPF[-1])
    return list(map(word_of_rank, ranks.tolist()))
