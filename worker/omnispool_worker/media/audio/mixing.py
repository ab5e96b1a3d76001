"""Sample arithmetic: channels to mono, and levels that a model can hear."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]

SAMPLE_RATE = 16_000
FRAME_SAMPLES = 512  # what voice detection judges at a time
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
SILENT_PEAK = 1e-6

# In surround sound, dialogue is in the centre.
_SURROUND_WEIGHTS = {"FC": 1.0, "FL": 0.7, "FR": 0.7, "LFE": 0.0}
_REAR_WEIGHT = 0.5

_QUIET_PEAK, _OVERLOADED_PEAK, _GOOD_PEAK = 0.05, 1.5, 0.4


def downmix(channels: Samples, names: Sequence[str]) -> tuple[Samples, bool]:
    """Returns mono from (time, channel) samples, and whether the channels cancelled each other."""
    if len(names) == 1:
        return channels[:, 0], False
    weights = np.ones(len(names), np.float32)
    if "FC" in names and "LFE" in names:
        weights[:] = [_SURROUND_WEIGHTS.get(name, _REAR_WEIGHT) for name in names]
    weights /= weights.sum()
    mix = channels @ weights
    # Each channel's own part of the mix's energy. Unrelated channels add up; opposed ones do not.
    parts = np.einsum("tc,tc->c", channels, channels) * weights**2
    if mix @ mix < 0.25 * parts.max() and np.sqrt(parts.max() / len(mix)) > 3e-5:
        return np.ascontiguousarray(channels[:, parts.argmax()]), True
    return mix, False


def level(samples: Samples) -> Samples:
    """Brings samples within ±1, and makes very quiet ones louder. Ordinary sound is unchanged."""
    magnitudes = np.abs(samples)
    peaks = np.sort(np.maximum.reduceat(magnitudes, np.arange(0, len(samples), FRAME_SAMPLES)))
    # Not the very highest, which may be one click.
    peak = float(peaks[-4] if len(peaks) > 8 and peaks[-4] > SILENT_PEAK else peaks[-1])
    if SILENT_PEAK < peak < _QUIET_PEAK or peak > _OVERLOADED_PEAK:
        samples = samples * np.float32(_GOOD_PEAK / peak)
    return np.clip(samples, -1, 1)


def loudness_at(samples: Samples, position: int) -> float:
    """Returns the energy within a tenth of a second of this sample."""
    reach = SAMPLE_RATE // 10
    return float(np.square(samples[max(0, position - reach) : position + reach]).sum())


def split_quietly(samples: Samples, max_samples: int) -> list[Samples]:
    """Splits sound at quiet moments into as few clips as hold it, near equal in length."""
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
