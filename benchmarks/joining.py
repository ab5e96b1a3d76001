"""Long recordings that are made of clips."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.corpus import Clip, read_samples
from omnispool_worker.media.audio.mixing import Samples
from tests.support.media import wav


def write_in_a_row(sounds: Iterable[Samples], path: Path) -> Path:
    path.write_bytes(wav(np.concatenate(list(sounds))))
    return path


def joined(clips: list[Clip], path: Path, silence: int = 0) -> Clip:
    """Each clip is followed by `silence` times its own length of silence."""
    sounds = (read_samples(clip.path) for clip in clips)
    write_in_a_row((np.pad(sound, (0, silence * len(sound))) for sound in sounds), path)
    return Clip(path, " ".join(clip.reference for clip in clips))
