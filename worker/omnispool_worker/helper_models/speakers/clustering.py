"""Deciding how many people speak, and which clips are whose.

This is agglomerative clustering: groups of clips are joined while their likeness (see `Evidence`)
passes a threshold. One threshold suits most recordings, since likeness corrects for each clip's
length and bandwidth. A group with little speech gets a bonus towards being joined, and one that the
segmentation model heard as a different voice gets a penalty.
"""

import numpy as np

from omnispool_worker.helper_models.speakers.evidence import Evidence, members_of
from omnispool_worker.media.audio.mixing import Samples
from omnispool_worker.media.audio.windows import Indices

# Two groups of clips are merged if their likeness is above this. Likeness is about 0 for different
# people and about 1 for the same person.
_ALIKE = 0.5
_DOUBT = 0.1  # the speaker count is uncertain if moving `_ALIKE` by this much changes it
_WEIGHT_OF_SEGMENTATION = 0.65
# Weights a bonus that makes a small group of clips likelier to merge with a large one, as it is
# more often the same person, laughing for example, than someone new.
_BENEFIT_OF_A_SMALL_GROUP = 0.4
# Weights a bonus that makes two short clips likelier to merge. Their embeddings differ because
# their words do, even when the speaker is the same.
_BENEFIT_OF_TWO_SHORT_CLIPS = 0.15
# A group of clips counts as a speaker only if it has this share of all clips' weight, or else
# `_ENOUGH_WEIGHT` (about 10 s of speech). A share is used since long recordings have more noises.
_LEAST_SHARE_OF_A_SPEAKER, _ENOUGH_WEIGHT = 0.003, 3
# Clips are first joined in blocks, so that time and memory grow linearly with the recording.
_GROUPS_A_BLOCK = 400


def cluster_voices(clips: Evidence, least: int, most: int) -> tuple[Indices, int]:
    """Returns a speaker's number for each clip, and the possible error in the speaker count.

    The error is +1 if there may be one more speaker, -1 if one fewer, and so on. At least `least`
    speakers are found, unless there are fewer clips than that.
    """
    labels, groups = np.arange(len(clips)), clips
    while len(groups) > _GROUPS_A_BLOCK:
        joined = _join_in_blocks(groups)
        labels, groups = joined[labels], groups.grouped(joined)

    def speakers_at(alike: float) -> Indices:
        found = _join(groups, alike, most)
        while found.max() + 1 < min(least, len(groups)):
            alike += _DOUBT / 2
            found = _join(groups, alike, least)
        return _reassign(clips, found[labels], least)

    speakers = speakers_at(_ALIKE)
    if least == most:
        return speakers, 0
    others = (speakers_at(_ALIKE + step).max() - speakers.max() for step in (_DOUBT, -_DOUBT))
    return speakers, int(max(others, key=abs))


def _join_in_blocks(groups: Evidence) -> Indices:
    """Merges each block of groups down to half the block size. Returns each group's new label."""
    labels: list[Indices] = []
    for first in range(0, len(groups), _GROUPS_A_BLOCK):
        found = _join(groups[first : first + _GROUPS_A_BLOCK], np.inf, _GROUPS_A_BLOCK // 2)
        labels.append(found + (labels[-1].max() + 1 if labels else 0))
    return np.concatenate(labels)


def _join(groups: Evidence, alike: float, most: int) -> Indices:
    """Repeatedly merges the two most alike groups, and returns each original group's new label.

    It stops when at most `most` groups remain and no likeness, with bonuses, exceeds `alike`.
    """
    labels, sizes = np.arange(len(groups)), np.stack([groups.weights, groups.sureness])
    sums = np.stack(
        [groups.left @ groups.right.T, groups.compared.toarray(), groups.apart.toarray()]
    )
    likeness, at_best = _compare(sums, sizes[:, :, None], sizes)
    np.fill_diagonal(at_best, -np.inf)
    for count in range(len(groups), 1, -1):
        if at_best.max() > alike:
            choice = np.where(at_best > alike, likeness, -np.inf).argmax()
        elif count > most:
            choice = at_best.argmax()
        else:
            break
        kept, gone = divmod(int(choice), len(groups))
        labels[labels == gone] = kept
        sizes[:, kept] += sizes[:, gone]
        sums[:, kept] += sums[:, gone]
        sums[:, :, kept] += sums[:, :, gone]
        is_other = np.isfinite(at_best[kept])
        likeness[kept], at_best[kept] = _compare(sums[:, kept], sizes[:, kept], sizes)
        at_best[kept, ~is_other] = -np.inf
        likeness[:, kept], at_best[:, kept] = likeness[kept], at_best[kept]
        at_best[gone] = at_best[:, gone] = -np.inf
    return np.unique(labels, return_inverse=True)[1]


def _compare(sums: Samples, sizes: Samples, other_sizes: Samples) -> tuple[Samples, Samples]:
    """Returns each pair's likeness, without and with the bonuses for having little speech."""
    products, compared, apart = sums
    (weight, sureness), (other_weight, other_sureness) = sizes, other_sizes
    likeness = products / (weight * other_weight)
    error = 1 / np.sqrt(np.minimum(sureness, other_sureness))
    # Penalise groups that the segmentation model heard as different voices. The penalty shrinks as
    # the groups gain speech, and as their embeddings agree.
    heard_apart = apart / (compared + 1) * error * (1 - likeness.clip(0, 1))
    likeness -= _WEIGHT_OF_SEGMENTATION * heard_apart
    imbalance = np.abs(weight - other_weight) / (weight + other_weight)
    benefit = _BENEFIT_OF_A_SMALL_GROUP * error * imbalance
    return likeness, likeness + benefit + _BENEFIT_OF_TWO_SHORT_CLIPS / (weight * other_weight)


def _reassign(clips: Evidence, labels: Indices, least: int) -> Indices:
    """Moves each clip to the speaker whom it fits best, once all the speakers are known."""
    members = members_of(labels)
    likeness = clips.left @ (members @ clips.right).T
    weights = members @ clips.weights
    likeness /= np.outer(clips.weights, weights)
    compared, apart = ((pairs @ members.T).toarray() for pairs in (clips.compared, clips.apart))
    fits = likeness + _WEIGHT_OF_SEGMENTATION * (compared - 2 * apart) / (compared + 1)
    fits[:, weights < min(_LEAST_SHARE_OF_A_SPEAKER * weights.sum(), _ENOUGH_WEIGHT)] = -np.inf
    speakers, better = np.unique(fits.argmax(axis=1), return_inverse=True)
    return better if len(speakers) >= least else labels
