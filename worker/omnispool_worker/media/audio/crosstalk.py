"""Detects where one channel only repeats another, so that the words are transcribed once.

A repeat is a *leak* (an echo, or a neighbour's voice in the microphone) if it is much quieter than
its source, and a *copy* if it is about as loud. Levels alone cannot identify either, since a quiet
caller may talk over a loud agent. So spectra are compared: a repeat has the same harmonics as its
source, at the same moment or a little later, and a different voice does not.
"""

from collections import defaultdict
from itertools import permutations

import numpy as np

from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, Samples
from omnispool_worker.media.audio.windows import Mask, runs

_MAX_DELAY_FRAMES = 24
_COMPARED_FRAMES = 15
# The least correlation of two channels' spectra for one to count as a faint leak, a leak or a copy
# of the other. Different voices seldom pass 0.3, and noise holds a very faint leak to about 0.5.
_FAINT_LEAK_CORRELATION, _LEAK_CORRELATION, _COPY_CORRELATION = 0.4, 0.6, 0.7
# Sound repeated from another channel is a leak, or a faint leak, if it has under this share of its
# source's power. If it is within 10 dB of its source, it counts as a copy.
_LEAK_RATIO, _FAINT_LEAK_RATIO = 0.1, 0.002
_PREFERENCE_FOR_LOWER_CHANNEL = 2
_OWN_SPEECH_MARGIN = 5
_ECHO_DECAY_PER_FRAME = 0.6
_MIN_OWN_FRAMES, _KEPT_AROUND_OWN_FRAMES = 2, 9

_TAPER = np.hanning(2 * FRAME_SAMPLES).astype(np.float32)
_BINS = slice(13, 231)  # FFT bins of 200 to 3,600 Hz, which a telephone line carries
_BINS_PER_BAND = 13


class CrosstalkDetector:
    """Finds crosstalk in a recording that is fed to it block by block."""

    def __init__(self) -> None:
        # Counts the frames that repeated another channel about as loudly, so not mere leaks.
        self.copied_frames = 0
        self._earlier = np.empty((0, 0), np.float32)
        self._leakages: defaultdict[tuple[int, int], _Leakage] = defaultdict(_Leakage)

    def repeats(self, block: Samples) -> Mask:
        """Takes (time, channel) samples, and returns a (channel, frame) mask of the repeats."""
        channels, count = block.shape[1], len(block) // FRAME_SAMPLES
        context = (_MAX_DELAY_FRAMES + _COMPARED_FRAMES) * FRAME_SAMPLES
        if self._earlier.shape[1] != channels:
            self._earlier = np.zeros((context, channels), np.float32)
        sound = np.concatenate([self._earlier, block])
        self._earlier = sound[-context:]
        found = np.zeros((channels, len(sound) // FRAME_SAMPLES), bool)
        if channels > 1:
            spectra = [_spectra(channel) for channel in sound.T]
            for own, other in permutations(range(channels), 2):
                leaked, copied = self._leakages[own, other].compare(
                    spectra[own], spectra[other], own > other
                )
                self.copied_frames += int((copied & ~found[own])[-count:].sum())
                found[own] |= leaked | copied
        return found[:, -count:]


def _spectra(samples: Samples) -> tuple[Samples, Samples]:
    """Returns each frame's power and its spectral detail.

    The detail is the spectrum minus each band's mean. That keeps the harmonics, which differ
    between voices, and removes the broad shape that all speech shares.
    """
    padded = np.pad(samples, FRAME_SAMPLES // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, len(_TAPER))[::FRAME_SAMPLES]
    magnitudes = np.abs(np.fft.rfft(frames * _TAPER)[:, _BINS])
    roots = np.sqrt(magnitudes[:, : magnitudes.shape[1] // _BINS_PER_BAND * _BINS_PER_BAND])
    bands = roots.reshape(len(roots), -1, _BINS_PER_BAND)
    detail = (bands - bands.mean(axis=2, keepdims=True)).reshape(len(roots), -1)
    power = np.einsum("fb,fb->f", magnitudes, magnitudes)
    # Loud frames get more weight, since quiet ones are mostly noise.
    return power, detail * power[:, None] ** 0.25


def _moving_sum(values: Samples | Mask, frames: int = _COMPARED_FRAMES) -> Samples:
    return np.convolve(values, np.ones(frames), "same").astype(np.float32)


def _delayed(values: Samples, frames: int) -> Samples:
    return np.concatenate([np.zeros_like(values[:frames]), values[: len(values) - frames]])


def _best_correlation(detail: Samples, other: Samples) -> tuple[int, Samples]:
    """Returns the delay at which two channels match best, and their correlation per frame."""
    size, other_size = (_moving_sum(np.einsum("fb,fb->f", d, d)) ** 0.5 for d in (detail, other))
    by_delay = [
        _moving_sum(np.einsum("fb,fb->f", detail, _delayed(other, delay)))
        / (size * _delayed(other_size, delay) + 1e-20)
        for delay in range(_MAX_DELAY_FRAMES + 1)
    ]
    delay = int(np.argmax([(np.clip(each, 0, 1) ** 4).sum() for each in by_delay]))
    return delay, by_delay[delay].astype(np.float32)


class _Leakage:
    """Tracks how one channel's sound leaks into another.

    The leak's delay and level are measured wherever the harmonics show it clearly. Afterwards the
    leak is predicted from those two figures, even where noise or speech hides its harmonics.
    """

    def __init__(self) -> None:
        self._delay, self._leak = 0, 0.0

    def compare(
        self, own: tuple[Samples, Samples], other: tuple[Samples, Samples], is_higher: bool
    ) -> tuple[Mask, Mask]:
        """Returns two masks: frames in which `own` is only a leak of `other`, and only a copy.

        Of two channels with the same sound, the quieter is the copy. If they are about equally
        loud, the higher-numbered channel is the copy. `is_higher` says whether that is `own`.
        """
        (power, detail), (other_power, other_detail) = own, other
        delay, correlation = _best_correlation(detail, other_detail)
        source = _delayed(other_power, delay)
        ratio = _moving_sum(power) / (_moving_sum(source) + 1e-20)
        faint = (correlation >= _LEAK_CORRELATION) & (ratio < _LEAK_RATIO)
        faint |= (correlation >= _FAINT_LEAK_CORRELATION) & (ratio < _FAINT_LEAK_RATIO)
        if faint.sum() >= _COMPARED_FRAMES:
            self._delay, self._leak = delay, float(np.median(ratio[faint]))
        copied = np.zeros(len(power), bool)
        allowance = _PREFERENCE_FOR_LOWER_CHANNEL ** (1 if is_higher else -1)
        for start, end in runs(
            (correlation >= _COPY_CORRELATION) & ~faint & (ratio <= 1 / _LEAK_RATIO)
        ):
            is_quieter = power[start:end].sum() < allowance * source[start:end].sum()
            copied[start:end] = is_quieter and end - start >= _COMPARED_FRAMES // 2
        # The correlation fades at a copy's ends, so widen the mask to cover those syllables too.
        copied = (_moving_sum(copied) > 0) & (ratio <= 1 / _LEAK_RATIO)
        clearly_leaked = faint & (correlation >= _COPY_CORRELATION)
        return self._only_leak(power, other_power, clearly_leaked), copied

    def _only_leak(self, power: Samples, other_power: Samples, clearly_leaked: Mask) -> Mask:
        if not self._leak:
            return np.zeros(len(power), bool)
        echo = _ECHO_DECAY_PER_FRAME ** np.arange(_COMPARED_FRAMES)
        source = np.convolve(other_power, echo)[: len(power)].astype(np.float32)
        leak = self._leak * _delayed(np.maximum(source, np.roll(source, -1)), self._delay)
        noise = np.percentile(power[power > 0], 10) if power.any() else 0
        stands_out = (power > _OWN_SPEECH_MARGIN * (leak + noise)) & ~clearly_leaked
        is_own = _moving_sum(stands_out, 3) >= _MIN_OWN_FRAMES
        is_audible = _moving_sum(leak > noise) > 0
        only_leak: Mask = is_audible & (_moving_sum(is_own, _KEPT_AROUND_OWN_FRAMES) == 0)
        return only_leak
