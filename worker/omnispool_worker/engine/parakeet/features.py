"""Parakeet's log-mel features."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from omnispool_worker.media.audio.mixing import Samples

_SILENCE, _LEAST_DEVIATION = 2**-24, 1e-5


@dataclass(frozen=True)
class LogMel:
    """Makes the same features as transformers' ParakeetFeatureExtractor."""

    filters: Samples  # (frequency, band)
    window: Samples
    hop_samples: int
    preemphasis: float

    def __call__(self, audio: Samples) -> Samples:
        """Returns (frame, band) values. Each band has a mean of 0 and a deviation of 1."""
        emphasised = np.append(audio[:1], audio[1:] - self.preemphasis * audio[:-1])
        size, hop = len(self.window), self.hop_samples
        frames = sliding_window_view(np.pad(emphasised, size // 2), size)[::hop]
        spectra = np.fft.rfft(frames[: len(audio) // hop] * self.window)
        levels = np.log((spectra.real**2 + spectra.imag**2) @ self.filters + _SILENCE)
        levels -= levels.mean(axis=0)
        return np.asarray(levels / (levels.std(axis=0, ddof=1) + _LEAST_DEVIATION), np.float32)
