"""Packs speech into windows, each short enough for one request to the model.

Everything is counted in frames of 32 ms. A window remembers where each of its frames came from, so
times map back exactly however much silence was left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from omnispool_worker.media.audio.mixing import (
    FRAME_SAMPLES,
    FRAME_SECONDS,
    Samples,
    level,
    lift_voice,
)

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]

# Whisper and Qwen2-Audio ignore audio beyond 30 s, and MiniCPM-o can crash on it.
MAX_SAMPLES = 480_000
# Audio is padded to at least this length, since a few hundred samples give a model no audio token.
MIN_SAMPLES = 8_000
MAX_FRAMES = MAX_SAMPLES // FRAME_SAMPLES

VOICE_THRESHOLD = 0.3
MIN_VOICED_FRAMES = 3
PAD_FRAMES = 13  # silence kept on each side of speech
BRIDGE_FRAMES = 48  # a pause up to this long is kept whole
_MIN_TAIL_FRAMES = 96
_CONTEXT_FRAMES = BRIDGE_FRAMES + MIN_VOICED_FRAMES
_LOUD_RMS = 0.01
_STALE_FRAMES = 4 * MAX_FRAMES


@dataclass(frozen=True)
class Window:
    """Up to 30 s of audio from which long silences have been cut out."""

    frames: Samples  # (frame, sample)
    sources: Indices  # each frame's index in the recording
    voiced: Mask
    probabilities: Samples  # each frame's probability of speech

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, part: slice | Mask) -> "Window":
        return Window(
            self.frames[part], self.sources[part], self.voiced[part], self.probabilities[part]
        )

    @property
    def seconds(self) -> float:
        """The window's length, not counting the silences that were cut out."""
        return len(self) * FRAME_SECONDS

    @property
    def voiced_seconds(self) -> float:
        return int(self.voiced.sum()) * FRAME_SECONDS

    def frames_between(self, start: float, end: float | None) -> slice:
        """Returns a non-empty slice of frames, for a range in seconds of the window's own audio."""
        first = min(round(start / FRAME_SECONDS), len(self) - 1)
        after = len(self) if end is None else round(end / FRAME_SECONDS)
        return slice(first, max(after, first + 1))

    def audio(self) -> Samples:
        """Returns the samples, padded and levelled for the model."""
        return fit_for_model(lift_voice(self.frames.reshape(-1), self.frames[self.voiced]))

    @property
    def bounds(self) -> tuple[float, float]:
        """The times in the recording, in seconds, at which the window's speech starts and ends."""
        frames = self.sources[self.voiced] if self.voiced.any() else self.sources
        return round(int(frames[0]) * FRAME_SECONDS, 3), round(
            int(frames[-1] + 1) * FRAME_SECONDS, 3
        )


def fit_for_model(samples: Samples) -> Samples:
    """Pads audio that is too short for a model, and normalises its level."""
    return level(np.pad(samples, (0, max(0, MIN_SAMPLES - len(samples)))))


def _joined(parts: list[Window]) -> Window:
    return Window(
        np.concatenate([part.frames for part in parts]),
        np.concatenate([part.sources for part in parts]),
        np.concatenate([part.voiced for part in parts]),
        np.concatenate([part.probabilities for part in parts]),
    )


def _no_frames() -> Window:
    return Window(
        np.empty((0, FRAME_SAMPLES), np.float32),
        np.empty(0, np.int64),
        np.empty(0, bool),
        np.empty(0, np.float32),
    )


def runs(mask: Mask) -> list[tuple[int, int]]:
    """Returns the start and exclusive end of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def distances_to_voice(voiced: Mask) -> tuple[Indices, Indices]:
    """Returns each frame's distances to the previous and to the next voiced frame."""
    far = 10 * MAX_FRAMES
    index = np.arange(len(voiced))
    previous = np.maximum.accumulate(np.where(voiced, index, -far))
    following = np.minimum.accumulate(np.where(voiced, index, len(voiced) + far)[::-1])[::-1]
    return index - previous, following - index


def best_cut(window: Window, earliest: int, latest: int) -> int:
    """Returns the best frame to cut at: the middle of a late, long pause, or a quiet moment."""
    depth = np.minimum(np.minimum(*distances_to_voice(window.voiced)), PAD_FRAMES) / PAD_FRAMES
    energy = (
        np.convolve(np.einsum("fs,fs->f", window.frames, window.frames), np.ones(3), "same") ** 0.5
    )
    loudness = np.minimum(energy / (np.median(energy) + 1e-9), 1)
    # The model's encoder costs the same however full the window is, so late cuts score higher. A
    # perfect pause scores as much as cutting ten seconds later. Cutting a word is the last resort.
    lateness = np.arange(len(window)) * FRAME_SECONDS / 10
    score = np.sqrt(depth) - 0.4 * loudness + lateness - 2 * window.voiced
    return earliest + int(score[earliest : latest + 1].argmax())


class WindowPacker:
    """Packs a stream of frames into windows, dropping long silences. Its memory is bounded."""

    def __init__(self, first_frame: int = 0, max_frames: int = MAX_FRAMES) -> None:
        self._max_frames = max_frames
        self.loud_seconds_skipped = 0.0
        self._next_frame = first_frame
        # The latest frames, not yet kept or dropped. Their `voiced` mask still includes clicks.
        self._undecided = _no_frames()
        self._decided_tail = np.zeros(_CONTEXT_FRAMES, bool)
        # The kept frames, in pieces that are joined only when a window is cut, to avoid copying
        # them all for each block.
        self._kept = [_no_frames()]

    def feed(self, frames: Samples, probabilities: Samples) -> Iterator[Window]:
        """Takes frames with their speech probabilities, and yields each window that they fill."""
        sources = np.arange(len(frames)) + self._next_frame
        self._next_frame += len(frames)
        fresh = Window(frames, sources, probabilities >= VOICE_THRESHOLD, probabilities)
        self._undecided = _joined([self._undecided, fresh])
        # Leave the last frames undecided, since keeping a frame depends on what follows it.
        self._decide(len(self._undecided) - _CONTEXT_FRAMES)
        yield from self._cut_while_longer_than(self._max_frames + _MIN_TAIL_FRAMES)

    @property
    def earliest_held(self) -> int:
        """The earliest frame of the recording that a future window may contain."""
        held = (part for part in (*self._kept, self._undecided) if len(part))
        return next((int(part.sources[0]) for part in held), self._next_frame)

    def flush_if_stale(self) -> Iterator[Window]:
        """Yields the unfilled window if it began long ago and its speaker has fallen silent."""
        kept = [part for part in self._kept if len(part)]
        if kept and self._next_frame - kept[0].sources[0] > _STALE_FRAMES:
            is_silent = self._next_frame - kept[-1].sources[-1] > 2 * _CONTEXT_FRAMES
            yield from self._rest() if is_silent else ()

    def finish(self) -> Iterator[Window]:
        self._decide(len(self._undecided))
        yield from self._rest()

    def _rest(self) -> Iterator[Window]:
        yield from self._cut_while_longer_than(self._max_frames)
        rest, self._kept = _joined(self._kept), [_no_frames()]
        if rest.voiced.any():
            yield rest

    def _decide(self, count: int) -> None:
        if count <= 0:
            return
        raw = np.concatenate([self._decided_tail, self._undecided.voiced])
        voiced = raw.copy()
        for start, end in runs(raw):
            voiced[start:end] = end - start >= MIN_VOICED_FRAMES
        back, on = distances_to_voice(voiced)
        keep = (np.minimum(back, on) <= PAD_FRAMES) | (back + on <= BRIDGE_FRAMES)
        these = slice(_CONTEXT_FRAMES, _CONTEXT_FRAMES + count)
        decided = replace(self._undecided[:count], voiced=voiced[these])
        if keep[these].any():
            self._kept.append(decided[keep[these]])
        power = np.square(decided.frames[~keep[these]]).mean(axis=1)
        self.loud_seconds_skipped += int((power > _LOUD_RMS**2).sum()) * FRAME_SECONDS
        self._decided_tail = raw[count : count + _CONTEXT_FRAMES]
        self._undecided = self._undecided[count:]

    def _cut_while_longer_than(self, limit: int) -> Iterator[Window]:
        while sum(map(len, self._kept)) > limit:
            kept = _joined(self._kept)
            # Leave enough frames on both sides of the cut, since models do badly on part of a word.
            earliest = self._max_frames // 3
            latest = max(earliest, min(self._max_frames, len(kept) - _MIN_TAIL_FRAMES))
            cut = best_cut(kept, earliest, latest)
            self._kept = [kept[cut:]]
            yield kept[:cut]
