"""Copies of a recording that start a little later, whose word errors show what is chance."""

from pathlib import Path

import numpy as np

from benchmarks.corpus import read_samples
from tests.support.media import wav

# Not a whole number of any model's frames.
_SHIFT_SAMPLES = 107


def shifted(path: Path, shifts: int, folder: Path) -> Path:
    if not shifts:
        return path
    # FFmpeg's mix of two channels may pass full scale.
    samples = np.pad(read_samples(path), (shifts * _SHIFT_SAMPLES, 0))
    copy = folder / f"{path.stem}-{shifts}.wav"
    copy.write_bytes(wav(samples / max(1, np.abs(samples).max())))
    return copy
