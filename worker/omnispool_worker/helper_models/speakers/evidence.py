"""Evidence of which clips have the same speaker. A group's evidence is the sum of its clips'."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from omnispool_worker.helper_models.messages import WindowVoices
from omnispool_worker.media.audio.mixing import FRAME_SECONDS, Samples
from omnispool_worker.media.audio.windows import Indices, Mask

# A clip's reliability rises from 0 to 1 with its length, and is 0.5 at this length. A short clip's
# embedding says more about its words than about its voice.
_HALF_RELIABLE_SECONDS = 0.55
# The typical distance between two different people's embeddings, as a multiple of the model's
# `same_voice_distance`. Voices differ less by telephone.
_STRANGERS, _STRANGERS_BY_TELEPHONE = 1.75, 1.5


@dataclass(frozen=True)
class Evidence:
    """Holds a row for each group of clips.

    Two groups' *likeness* is about 1 for one person and about 0 for strangers, whatever the length
    and bandwidth of their clips. It is `left[a] @ right[b] / (weights[a] * weights[b])`.
    """

    left: Samples
    right: Samples
    # How much speech a group has: a sum over its clips, each from 0 to 1, rising with length.
    weights: Samples
    # The same sum, except that a clip that is a whole utterance counts as 1, however short it is.
    sureness: Samples
    # Both are (group, group) matrices. `compared` counts the pairs of clips, one from each group,
    # that the segmentation model heard in one input chunk. `apart` counts those of the pairs that
    # it took for different voices. A pair can count in part.
    compared: sparse.csr_array
    apart: sparse.csr_array

    @property
    def of_rows(self) -> tuple[Samples, Samples, Samples, Samples]:
        return self.left, self.right, self.weights, self.sureness

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice) -> "Evidence":
        relations = (pairs[rows, rows] for pairs in (self.compared, self.apart))
        return Evidence(*(each[rows] for each in self.of_rows), *relations)

    def grouped(self, labels: Indices) -> "Evidence":
        """Adds up the rows that have the same label."""
        members = members_of(labels)
        relations = (members @ pairs @ members.T for pairs in (self.compared, self.apart))
        return Evidence(*(members @ each for each in self.of_rows), *relations)


def members_of(labels: Indices) -> sparse.csr_array:
    """Returns a (label, row) matrix, which is 1 where the row has the label."""
    return sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))


def gather_evidence(windows: list[WindowVoices], same_voice_distance: float) -> Evidence:
    """Returns a row for each clip. Every window must have at least one clip."""
    parts = [_of_window(window, same_voice_distance) for window in windows]
    rows = zip(*(part.of_rows for part in parts), strict=True)
    left, right, weights, sureness = (np.concatenate(each, dtype=np.float32) for each in rows)
    compared = sparse.block_diag([part.compared for part in parts], "csr", np.float32)
    apart = sparse.block_diag([part.apart for part in parts], "csr", np.float32)
    return Evidence(left, right, weights, sureness, compared, apart)


def _of_window(window: WindowVoices, distance: float) -> Evidence:
    owns = window.clip_of_frame == np.arange(len(window.embeddings))[:, None]
    seconds = owns.sum(axis=1, keepdims=True, dtype=np.float32) * FRAME_SECONDS
    reliability = seconds / (seconds + _HALF_RELIABLE_SECONDS)
    # A clip also counts as narrowband if the telephone filter changes its embedding little, as when
    # the clip lacks only its low frequencies.
    change = 1 - (window.embeddings * window.narrowband_embeddings).sum(axis=1, keepdims=True)
    narrowness = np.maximum(window.is_narrowband[:, None], 2 - 2 * change / distance).clip(0, 1)

    def sides(embeddings: Samples, strangers: float) -> Samples:
        """Returns left and right rows, whose product is the similarity above strangers' level."""
        constants = np.ones_like(seconds), np.full_like(seconds, strangers - 1)
        scale = reliability / strangers**0.5
        return np.stack([np.hstack([embeddings, each]) * scale for each in constants])

    wide = sides(window.embeddings, _STRANGERS * distance)
    as_called = sides(window.embeddings, _STRANGERS_BY_TELEPHONE * distance)
    narrow = sides(window.narrowband_embeddings, _STRANGERS_BY_TELEPHONE * distance)
    # Two wideband clips are compared unfiltered, and a wideband and a narrowband one through the
    # telephone filter. Two narrowband clips get the mean of both comparisons, since many calls keep
    # low frequencies that help to identify a voice.
    wideness, half = 1 - narrowness, narrowness / 2
    comparisons = [
        (wide[0] * wideness, wide[1] * wideness),
        (narrow[0] * wideness, narrow[1] * narrowness),
        (narrow[0] * narrowness, narrow[1] * (1 - half)),
        (as_called[0] * narrowness, as_called[1] * half),
    ]
    left, right = map(np.hstack, zip(*comparisons, strict=True))
    weights = reliability[:, 0] ** 2
    sureness = np.maximum(weights, window.is_utterance)
    compared, apart = _relations(window, owns)
    # The segmentation model mistakes a change of bandwidth for a change of voice, so discount that.
    apart *= 1 - np.abs(narrowness - narrowness.T)
    return Evidence(left, right, weights, sureness, *map(sparse.csr_array, (compared, apart)))


def _relations(window: WindowVoices, owns: Mask) -> Samples:
    """Returns the `compared` and `apart` matrices of `Evidence` for one window's clips."""
    places = window.chunk_starts[:, None] + np.arange(window.voices.shape[2])
    parts = owns / owns.sum(axis=1, keepdims=True)
    shares = np.einsum("icf,cvf->icv", parts[:, places], window.voices / 100)
    in_chunks = shares.sum(axis=2) @ shares.sum(axis=2).T
    as_one_voice = np.einsum("icv,jcv->ij", shares, shares)
    # Chunks overlap, so a pair of clips may occur in several. Count each pair at most once.
    once = (1 - np.eye(len(owns))) / np.maximum(in_chunks, 1)
    return np.stack([in_chunks * once, (in_chunks - as_one_voice) * once])
