"""Merging the overlapping chunks' speakers into turns, and giving each word a speaker."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from omnispool_worker.helper_models.messages import WindowVoices
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.media.audio.windows import Indices, distances_to_voice, runs

Turn = tuple[float, float, int]

_LONGEST_PAUSE_SECONDS = 0.5
# The penalty for changing speaker between two words: inside a phrase, after a phrase, and after a
# sentence. Its unit is seconds of speech given to the wrong speaker. A pause lowers the penalty.
_COST_OF_A_CHANGE = np.array([0.3, 0.1, 0.02])
_PAUSE_THAT_HALVES_THE_COST = 0.2
_NEAR_SECONDS = 1.0


def vote(window: WindowVoices, speakers: Indices) -> Iterator[Turn]:
    """Yields each speaker's spans in a window, given the speaker of each of its clips."""
    present, rows = np.unique(speakers, return_inverse=True)
    alone = np.append(rows, -1)[window.clip_of_frame] == np.arange(len(present))[:, None]
    # A frame in a clip belongs to the clip's speaker. Other frames, such as overlaps, go by votes:
    # each voice that the segmentation model hears in the frame votes for the speakers whose clips
    # contain that same voice.
    votes = np.where(alone, np.inf, 0)
    for start, voices in zip(window.chunk_starts, window.voices / 100, strict=True):
        chunk = slice(start, start + voices.shape[1])
        shared = alone[:, chunk] @ voices.T
        votes[:, chunk] += shared / (shared.sum(axis=0) + 1) @ voices
    # A voice that is never heard alone is most likely that of someone who speaks nearby.
    votes += 1 / (1 + np.array([np.minimum(*distances_to_voice(own)) for own in alone]))
    ranks = np.argsort(np.argsort(-votes, axis=0, kind="stable"), axis=0)
    for speaker, speaks in zip(present, ranks < window.at_once, strict=True):
        for first, end in runs(speaks):
            frames = window.sources[first:end]
            # A turn must not span silence that was cut out of the window.
            for part in np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1):
                yield int(part[0]) * FRAME_SECONDS, int(part[-1] + 1) * FRAME_SECONDS, int(speaker)


def join_turns(spans: Iterable[Turn]) -> list[Turn]:
    """Joins each speaker's spans across short pauses, and sorts them by their starts."""
    of_speaker: defaultdict[int, list[Turn]] = defaultdict(list)
    for start, end, speaker in sorted(spans):
        own = of_speaker[speaker]
        if own and start - own[-1][1] <= _LONGEST_PAUSE_SECONDS:
            own[-1] = (own[-1][0], max(end, own[-1][1]), speaker)
        else:
            own.append((start, end, speaker))
    return sorted(turn for own in of_speaker.values() for turn in own)


def speakers_of_words(turns: list[Turn], times: NDArray[np.float64], ends: Indices) -> list[int]:
    """Returns the speakers who best fit the words' times, with few changes inside a phrase."""
    speakers = sorted({speaker for _, _, speaker in turns})
    if len(speakers) < 2 or not len(times):
        return (speakers or [0]) * len(times)
    fits = np.stack([_fit(turns, speaker, times) for speaker in speakers], axis=1)
    pauses = (times[1:, 0] - times[:-1, 1]).clip(0)
    costs = _COST_OF_A_CHANGE[ends[:-1]] * 0.5 ** (pauses / _PAUSE_THAT_HALVES_THE_COST)
    # The Viterbi algorithm. At each word, the best path to a speaker either had that speaker at the
    # previous word, or changes from the best path overall and pays the penalty.
    scores = fits[0]
    stays, leaders = np.zeros(fits.shape, bool), np.zeros(len(fits), np.int64)
    for word, cost in enumerate(costs, 1):
        leaders[word] = scores.argmax()
        after_change = scores[leaders[word]] - cost
        stays[word] = scores >= after_change
        scores = np.maximum(scores, after_change) + fits[word]
    path = [int(scores.argmax())]
    for word in range(len(fits) - 1, 0, -1):
        path.append(path[-1] if stays[word, path[-1]] else int(leaders[word]))
    return [speakers[index] for index in reversed(path)]


def words_outside_turns(
    turns: list[Turn], times: NDArray[np.float64], speakers: list[int]
) -> Iterator[Turn]:
    """Yields the words during which the segmentation model did not hear their speaker."""
    for speaker in set(speakers):
        own = times[np.equal(speakers, speaker)]
        for start, end in own[_seconds_spoken(turns, speaker, own) == 0].tolist():
            yield start, end, speaker


def _fit(turns: list[Turn], speaker: int, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scores each word by the seconds that the speaker talks during it.

    The speaker's talk within `_NEAR_SECONDS` of the word adds a little to the score.
    """
    nearby = times + np.array([-_NEAR_SECONDS, _NEAR_SECONDS])
    return _seconds_spoken(turns, speaker, times) + 0.02 * _seconds_spoken(turns, speaker, nearby)


def _seconds_spoken(
    turns: list[Turn], speaker: int, spans: NDArray[np.float64]
) -> NDArray[np.float64]:
    bounds = np.array([turn[:2] for turn in turns if turn[2] == speaker] or [(0, 0)])
    totals = np.cumsum(bounds[:, 1] - bounds[:, 0])
    spoken_before = np.stack([np.concatenate([[0], totals[:-1]]), totals], axis=1)
    at = np.interp(spans, bounds.ravel(), spoken_before.ravel())
    return np.asarray(at[:, 1] - at[:, 0])
