"""Detects and simulates the telephone band, to compare voices on calls with wideband ones."""

import numpy as np
from scipy import signal

from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, SAMPLE_RATE, Samples

_TELEPHONE = signal.butter(8, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos")
_HERTZ = np.fft.rfftfreq(FRAME_SAMPLES, 1 / SAMPLE_RATE)
_TOP_OF_THE_BAND, _ABOVE_THE_BAND = (_HERTZ >= 2000) & (_HERTZ < 3400), _HERTZ >= 4400
# Sound is narrowband if its power falls by more than this from `_TOP_OF_THE_BAND` to
# `_ABOVE_THE_BAND`. Wideband speech falls by under 20 dB, and speech sampled at 8 kHz by over 30.
_FALL_DECIBELS = 25


def narrowed(frames: Samples) -> Samples:
    return np.asarray(signal.sosfilt(_TELEPHONE, frames.ravel()), np.float32).reshape(frames.shape)


def is_narrowband(frames: Samples) -> bool:
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(FRAME_SAMPLES)))).sum(axis=0)
    above, top = power[_ABOVE_THE_BAND].sum(), power[_TOP_OF_THE_BAND].sum()
    return bool(above * 10 ** (_FALL_DECIBELS / 10) < top)
