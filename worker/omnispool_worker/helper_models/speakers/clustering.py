"""Deciding how many people speak, and which clips are whose.

No single threshold on the distance between embeddings both separates all people and joins all of
one person's speech. So two groups of clips are compared by the distance between their centres, by
how much speech each has, and by whether the segmentation model heard them as one voice or as two.
"""

import math

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment

from omnispool_worker.helper_models.speakers.evidence import Evidence
from omnispool_worker.media.audio.mixing import Samples
from omnispool_worker.media.audio.windows import Indices

_RELIABLE_SECONDS = 1.0  # a shorter clip is given to a speaker, but does not define one
# A long recording has more odd sounds, so a speaker in it needs more speech.
_LEAST_SHARE_OF_A_SPEAKER, _LEAST_SECONDS_OF_A_SPEAKER = 0.003, (1.5, 10)
# Clips are first clustered in blocks, so that time and memory grow linearly with the recording.
_CLIPS_A_BLOCK, _MOST_GROUPS = 2000, 1200

# These are in units of the embedding model's `same_voice_distance`.
_SURELY_THE_SAME = 0.45
_ONE_PERSON_VARIES_BY = 0.32
_ERROR_OF_ONE_SECOND = 0.9
_WEIGHT_OF_TOGETHER, _WEIGHT_OF_APART = 0.3, 0.25
# A small group near a large one is more likely that person laughing than a new speaker.
_WEIGHT_OF_IMBALANCE, _MOST_IMBALANCE = 0.11, 50
_COST_OF_LEAVING = 0.33


def unit_length(vectors: Samples) -> Samples:
    """Scales each vector to length 1, and leaves one of zeros as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), np.float32)


def cluster_voices(evidence: Evidence, scale: float, least: int, most: int) -> Indices:
    """Returns a speaker's number for each clip. Too little speech gives fewer than `least`."""
    reliable = np.flatnonzero(evidence.clip_seconds >= _RELIABLE_SECONDS)
    if len(reliable) < 2:
        return np.zeros(len(evidence.seconds), np.int64)
    labels = _tight_groups(evidence.embeddings[reliable], _SURELY_THE_SAME * scale, least)
    shape = (labels.max() + 1, len(evidence.seconds))
    members = sparse.csr_array((np.ones(len(reliable), np.float32), (labels, reliable)), shape)
    groups = _Groups(evidence, members, scale)
    groups.merge(least, most)
    return _assign(evidence, groups.centres(least, most), scale)


def _tight_groups(embeddings: Samples, distance: float, least: int) -> Indices:
    """Clusters by average linkage, and stops well before two people could be joined."""
    blocks = np.array_split(embeddings, math.ceil(len(embeddings) / _CLIPS_A_BLOCK))
    labels, taken = [], 0
    for block in blocks:
        tree = linkage((1 - block @ block.T)[np.triu_indices(len(block), 1)].clip(0), "average")
        count = fcluster(tree, distance, "distance").max()
        found = fcluster(tree, max(least, min(count, _MOST_GROUPS // len(blocks))), "maxclust")
        labels.append(found - 1 + taken)
        taken += found.max()
    return np.concatenate(labels)


class _Groups:
    """Groups of clips, each described by sums, so that merging two is adding them."""

    def __init__(self, evidence: Evidence, members: sparse.csr_array, scale: float) -> None:
        self._scale = scale
        self._sums = members @ (evidence.embeddings * evidence.seconds[:, None])
        self._seconds = members @ evidence.seconds
        self._together = (members @ evidence.together @ members.T).toarray()
        self._apart = (members @ evidence.apart @ members.T).toarray()
        self._is_left = np.ones(len(self._seconds), bool)
        share = _LEAST_SHARE_OF_A_SPEAKER * self._seconds.sum()
        self._least_seconds = np.clip(share, *_LEAST_SECONDS_OF_A_SPEAKER)

    def merge(self, least: int, most: int) -> None:
        """Keeps joining the closest two groups that may be one person, within the given counts."""
        rows = [self._compare(group) for group in range(len(self._seconds))]
        distances, excesses = (np.array(column) for column in zip(*rows, strict=True))
        while self._is_left.sum() > least:
            is_speaker = self._is_left & (self._seconds >= self._least_seconds)
            costs = np.where(excesses < 0, distances, np.inf)
            both_speak = np.outer(is_speaker, is_speaker)
            if is_speaker.sum() <= least:
                costs[both_speak] = np.inf
            if np.isinf(costs.min()):
                if is_speaker.sum() <= most:
                    return
                costs = np.where(both_speak, excesses, np.inf)
            kept, gone = np.unravel_index(costs.argmin(), costs.shape)
            self._join(int(kept), int(gone))
            distances[kept], excesses[kept] = self._compare(int(kept))
            distances[:, kept], excesses[:, kept] = distances[kept], excesses[kept]
            excesses[gone] = excesses[:, gone] = np.inf

    def centres(self, least: int, most: int) -> Samples:
        """Returns the mean embedding of each group that has enough speech to be a speaker."""
        seconds, sums = self._seconds[self._is_left], self._sums[self._is_left]
        count = min(max(int((seconds >= self._least_seconds).sum()), least), most)
        return unit_length(sums[np.argsort(-seconds)[:count]])

    def _compare(self, group: int) -> tuple[Samples, Samples]:
        """Returns each group's distance from this one, and its excess over one person's range."""
        seconds, lengths = self._seconds, np.linalg.norm(self._sums, axis=1) + 1e-9
        distance = 1 - self._sums @ self._sums[group] / (lengths * lengths[group])
        smaller = np.minimum(seconds, seconds[group])
        # Adding a second to the divisor discounts evidence that comes from very little speech.
        together = self._together[group] / (smaller + 1)
        apart = self._apart[group] / (smaller + 1)
        opinion = _WEIGHT_OF_APART * np.sqrt(apart) - _WEIGHT_OF_TOGETHER * np.sqrt(together)
        imbalance = np.minimum(np.maximum(seconds, seconds[group]) / smaller, _MOST_IMBALANCE)
        allowed = (
            _ONE_PERSON_VARIES_BY
            + _ERROR_OF_ONE_SECOND * (1 / np.maximum(seconds, 1) + 1 / max(seconds[group], 1))
            + _WEIGHT_OF_IMBALANCE * np.log(imbalance)
        )
        distance = distance / self._scale + opinion
        excess = np.where(self._is_left, distance - allowed, np.inf)
        excess[group] = np.inf
        return distance, excess

    def _join(self, kept: int, gone: int) -> None:
        self._is_left[gone] = False
        self._sums[kept] += self._sums[gone]
        self._seconds[kept] += self._seconds[gone]
        for relation in (self._together, self._apart):
            relation[kept] += relation[gone]
            relation[:, kept] += relation[:, gone]


def _assign(evidence: Evidence, centres: Samples, scale: float) -> Indices:
    """Assigns each chunk's voices to speakers. A clip may leave its voice for a much closer one."""
    # A longer clip's embedding is more reliable, so its distances weigh more.
    sureness = np.sqrt(evidence.clip_seconds[:, None] + 0.1)
    similarity = evidence.embeddings @ centres.T
    losses = (similarity.max(axis=1, keepdims=True) - similarity) * sureness / scale
    speakers = losses.argmin(axis=1)
    for clips in np.split(np.arange(len(speakers)), np.flatnonzero(np.diff(evidence.chunks)) + 1):
        _, voice_of_clip = np.unique(evidence.voices[clips], return_inverse=True)
        of_voices = np.zeros((voice_of_clip.max() + 1, len(centres)))
        np.add.at(of_voices, voice_of_clip, np.minimum(losses[clips], _COST_OF_LEAVING))
        # One chunk's voices get different speakers, as far as there are enough.
        for voice, speaker in zip(*linear_sum_assignment(of_voices), strict=True):
            own = clips[voice_of_clip == voice]
            speakers[own[losses[own, speaker] < _COST_OF_LEAVING]] = speaker
    return np.asarray(speakers, np.int64)
