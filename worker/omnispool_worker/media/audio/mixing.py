"""Adjusts the level of audio samples, and finds quiet places at which to cut them."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 512  # voice detection gives one probability for each frame
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
SILENT_PEAK = 1e-6

_QUIET_PEAK, _OVERLOADED_PEAK, _GOOD_PEAK = 0.05, 1.5, 0.4
_DISTANT_VOICE, _CLOSE_VOICE = 0.04, 0.08  # RMS levels


def level(samples: Samples) -> Samples:
    """Brings samples within ±1, and makes very quiet ones louder. Ordinary sound is unchanged."""
    magnitudes = np.abs(samples)
    peaks = np.sort(np.maximum.reduceat(magnitudes, np.arange(0, len(samples), FRAME_SAMPLES)))
    # Use the fourth loudest frame's peak, so that a single click does not set the level.
    peak = float(peaks[-4] if len(peaks) > 8 and peaks[-4] > SILENT_PEAK else peaks[-1])
    if SILENT_PEAK < peak < _QUIET_PEAK or peak > _OVERLOADED_PEAK:
        samples = samples * np.float32(_GOOD_PEAK / peak)
    return np.clip(samples, -1, 1)


def lift_voice(samples: Samples, voice: Samples) -> Samples:
    """Amplifies `samples` to the level of close speech if `voice`, their voiced part, is faint.

    The function `level` is not enough, since it scales by peaks. A distant microphone's peaks are
    knocks rather than speech, so the speech would stay quiet and the model would miss words.
    """
    loudness = float(np.sqrt(np.square(voice).mean())) if voice.size > SAMPLE_RATE // 2 else 0
    if SILENT_PEAK < loudness < _DISTANT_VOICE:
        return np.clip(samples * np.float32(_CLOSE_VOICE / loudness), -1, 1)
    return samples


def loudness_at(samples: Samples, position: int) -> float:
    """Returns the energy within a tenth of a second of the sample at `position`."""
    reach = SAMPLE_RATE // 10
    return float(np.square(samples[max(0, position - reach) : position + reach]).sum())


def split_quietly(samples: Samples, max_samples: int) -> list[Samples]:
    """Splits audio at quiet moments into the fewest clips that fit, of about equal length."""
    clips = []
    while len(samples) > max_samples:
        count = math.ceil(len(samples) / max_samples)
        even = len(samples) // count
        earliest = max(len(samples) - (count - 1) * max_samples, even - 2 * SAMPLE_RATE)
        places = range(earliest, min(max_samples, even + 2 * SAMPLE_RATE) + 1, SAMPLE_RATE // 20)
        cut = min(places, key=partial(loudness_at, samples))
        clips.append(samples[:cut])
        samples = samples[cut:]
    return [*clips, samples]


def widened(samples: Samples, channels: int) -> Samples:
    """Adds silent channels to (time, channel) samples, up to this many."""
    missing = channels - samples.shape[1]
    return np.pad(samples, ((0, 0), (0, missing))) if missing else samples
