"""Copies of a recording that start slightly later, to show how word errors vary by chance."""

from pathlib import Path

import numpy as np

from benchmarks.corpus import read_samples
from tests.support.media import wav

# The shift is not a whole number of any model's frames, so it changes the model's features.
_SHIFT_SAMPLES = 107


def shifted(path: Path, shifts: int, folder: Path) -> Path:
    if not shifts:
        return path
    samples = np.pad(read_samples(path), (shifts * _SHIFT_SAMPLES, 0))
    copy = folder / f"{path.stem}-{shifts}.wav"
    # Scale the samples down if need be, since FFmpeg's mix of two channels can exceed full scale.
    copy.write_bytes(wav(samples / max(1, np.abs(samples).max())))
    return copy
