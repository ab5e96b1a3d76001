"""Turning the aligner's attention into each word's start and end, by dynamic time warping.

Time is counted in positions of Whisper's encoder, which are 20 ms long. Only positions with a voice
may be given to a word.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from scipy import ndimage

from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, FRAME_SECONDS, SAMPLE_RATE, Samples
from omnispool_worker.media.audio.windows import Indices, Mask, Window, runs

POSITION_SAMPLES = 320
_POSITION_SECONDS = POSITION_SAMPLES / SAMPLE_RATE

_ATTENTION_LAG_POSITIONS = 2
# These keep a laugh or an untranscribed "um" from being timed as part of a word. `_FAINT_ATTENTION`
# is added to the divisor of each token's share of attention, which shrinks shares where attention
# is faint. A token gains from covering a position only if its share there exceeds `_LEAST_SHARE`.
_FAINT_ATTENTION, _LEAST_SHARE = 0.03, 0.2
# Whisper's phrase times are imprecise, so a word may lie this far outside them without penalty.
_SLACK_SECONDS = 1.0
_COST_OF_A_SECOND_OUTSIDE = 0.5
_PAUSE_BETWEEN_SENTENCES_SECONDS, _OPENING_SECONDS = 1.0, 0.3
_COST_OF_AN_ENDING_THAT_OPENS = 0.3

# A 20 ms position is quiet if it is `_QUIET_DECIBELS` below the loudest of the `_NEARBY_POSITIONS`
# around it.
_QUIET_DECIBELS, _NEARBY_POSITIONS = 35, 100
_SHORTEST_PAUSE_POSITIONS = 6
_LONGEST_PAUSE_IN_A_WORD_SECONDS = 0.3
# Attention marks only the middle of a word, so each word is then extended into neighbouring sound
# that no other word has.
_GROWTH_BACK_POSITIONS, _GROWTH_FORWARD_POSITIONS = 5, 15
_FADING_POSITIONS = 3


@dataclass(frozen=True)
class SpeltWord:
    """Holds a word's tokens, and the times of the phrase that it is in."""

    tokens: range
    phrase_start: float
    phrase_end: float
    ends_a_sentence: bool = False


def place_words(
    attention: Samples, words: list[SpeltWord], window: Window
) -> list[tuple[float, float]]:
    """Returns each word's (start, end) in seconds into the recording.

    The times are in order, and no word lies in a silence or spans one.
    `attention` is shaped (token, encoder position).
    """
    positions = np.arange(len(window) * FRAME_SAMPLES // POSITION_SAMPLES)
    frames = (positions * POSITION_SAMPLES + POSITION_SAMPLES // 2) // FRAME_SAMPLES
    times = (window.sources[frames] - frames) * FRAME_SECONDS + positions * _POSITION_SECONDS
    is_voice = _voice(window, frames)
    scores = _scores(attention[:, : len(positions)], words, times)
    # Each token needs a position of its own, so positions are repeated if there are too few.
    usable = positions[is_voice].repeat(-(-len(scores) // int(is_voice.sum())))
    scores = scores[:, usable]
    rows = list(pairwise(accumulate((len(word.tokens) for word in words), initial=0)))
    _keep_sentences_together(scores, words, rows, times[usable])
    cores = []
    for (top, bottom), (first, end) in zip(rows, _best_path(scores, rows), strict=True):
        pauses = np.diff(times[usable[first:end]]) > _LONGEST_PAUSE_IN_A_WORD_SECONDS
        parts = np.split(np.arange(first, end), np.flatnonzero(pauses) + 1)
        shares = scores[top:bottom].max(axis=0) + _LEAST_SHARE
        main = parts[int(np.argmax([shares[part].sum() for part in parts]))]
        cores.append((int(usable[main[0]]), int(usable[main[-1]]) + 1))
    spans = _grown(
        cores, is_voice, is_after_a_cut=np.diff(times, prepend=0) > 2 * _POSITION_SECONDS
    )
    return _in_seconds(spans, times)


def _voice(window: Window, frames: Indices) -> Mask:
    """Marks the positions with a voice. Loudness finds the pauses that voice detection misses."""
    samples = window.frames.reshape(-1)[: len(frames) * POSITION_SAMPLES].reshape(
        -1, POSITION_SAMPLES
    )
    decibels = 10 * np.log10(samples.var(axis=1) + 1e-14)
    is_loud = decibels > ndimage.maximum_filter1d(decibels, _NEARBY_POSITIONS) - _QUIET_DECIBELS
    is_voice: Mask = is_loud & window.voiced[frames]
    if not is_voice.any():
        return np.ones(len(frames), bool)
    for first, end in runs(~is_voice):
        is_voice[first:end] = first > 0 and end < min(
            len(frames), first + _SHORTEST_PAUSE_POSITIONS
        )
    return is_voice


def _scores(attention: Samples, words: list[SpeltWord], times: Samples) -> Samples:
    """Scores each token at each position, mainly by its share of the attention there."""
    later = np.pad(attention[:, _ATTENTION_LAG_POSITIONS:], ((0, 0), (0, _ATTENTION_LAG_POSITIONS)))
    weights = later[:, : len(times)]
    shares = weights / (np.linalg.norm(weights, axis=0) + _FAINT_ATTENTION)
    rows = []
    for word in words:
        outside = np.maximum(word.phrase_start - times, times - word.phrase_end) - _SLACK_SECONDS
        rows.append(shares[word.tokens] - _COST_OF_A_SECOND_OUTSIDE * outside.clip(0))
    return np.asarray(np.concatenate(rows) - _LEAST_SHARE, np.float32)


def _keep_sentences_together(
    scores: Samples, words: list[SpeltWord], rows: list[tuple[int, int]], times: Samples
) -> None:
    """Lowers the score of a sentence's last word just after a long pause.

    That word is often faint, and would otherwise be placed at the start of the next sentence.
    """
    is_after_pause = np.diff(times, prepend=-np.inf) > _PAUSE_BETWEEN_SENTENCES_SECONDS
    resumed_at = np.maximum.accumulate(np.where(is_after_pause, times, -np.inf))
    is_opening = times - resumed_at < _OPENING_SECONDS
    for (before, word), (top, bottom) in zip(pairwise(words), rows[1:], strict=True):
        if word.ends_a_sentence and not before.ends_a_sentence:
            scores[top:bottom, is_opening] -= _COST_OF_AN_ENDING_THAT_OPENS


def _best_path(scores: Samples, words: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Finds the best-scoring run of positions for each token, and returns the words' runs.

    This is dynamic time warping, in which positions may be skipped between words.
    """
    sums = np.pad(scores.cumsum(axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    # `endings[t, p]` is the best total score if token t ends at position p. `startings[t, p]` is
    # the best total of the earlier tokens if t starts at p, minus `sums[t, p]`. Adding `sums[t, q]`
    # to that gives the total if t runs from p to q.
    endings, startings = np.full(sums.shape, -np.inf), np.empty(sums.shape)
    best = np.zeros(sums.shape[1])
    for top, bottom in words:
        best = np.maximum.accumulate(best)
        for token in range(top, bottom):
            startings[token] = best - sums[token]
            endings[token, 1:] = sums[token, 1:] + np.maximum.accumulate(startings[token, :-1])
            best = endings[token]
    found, position = [], scores.shape[1]
    for top, bottom in reversed(words):
        end = position = int(endings[bottom - 1, : position + 1].argmax())
        for token in reversed(range(top, bottom)):
            position = int(startings[token, :position].argmax())
        found.append((position, end))
    return found[::-1]


def _grown(
    cores: list[tuple[int, int]], is_voice: Mask, is_after_a_cut: Mask
) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    next_starts = [*(first for first, _ in cores[1:]), len(is_voice)]
    for (first, end), next_start in zip(cores, next_starts, strict=True):
        earliest = max(first - _GROWTH_BACK_POSITIONS, spans[-1][1] if spans else 0)
        while first > earliest and is_voice[first - 1] and not is_after_a_cut[first]:
            first -= 1
        latest = min(end + _GROWTH_FORWARD_POSITIONS, next_start)
        while (
            end < latest
            and not is_after_a_cut[end]
            and is_voice[max(0, end - _FADING_POSITIONS) : end + 1].any()
        ):
            end += 1
        spans.append((first, end))
    return spans


def _in_seconds(spans: list[tuple[int, int]], times: Samples) -> list[tuple[float, float]]:
    found, reached = [], 0.0
    for first, end in spans:
        start = max(reached, round(float(times[first]), 3))  # words may share a position
        reached = max(start, round(float(times[end - 1]) + _POSITION_SECONDS, 3))
        found.append((start, reached))
    return found
