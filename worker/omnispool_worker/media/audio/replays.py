"""Cuts a window so that a sentence and its replay end up in separate windows.

When a window holds the same recording twice, such as an announcement on hold, Whisper transcribes
it only once.
"""

import numpy as np

from omnispool_worker.media.audio.pauses import pauses
from omnispool_worker.media.audio.voice_detection import CERTAIN_VOICE
from omnispool_worker.media.audio.windows import Window

_COMPARED_FRAMES = 40
# Two passages whose spectra correlate this strongly count as the same sound played twice. One
# speaker's different sentences stay well below it.
_REPLAY_CORRELATION = 0.7
_BAND_EDGES = np.geomspace(6, 120, 17).astype(int)  # FFT bins of 200 to 3,700 Hz


def split_at_replays(window: Window) -> list[Window]:
    """Cuts the window at pauses until no part holds the same sound twice."""
    places = pauses(window)
    found = _replay(window) if places else None
    between = [pause for pause in places if found and found[0] <= pause.frame <= found[1]]
    if not between:
        return [window]
    cut = max(between, key=lambda pause: pause.seconds).frame
    return [*split_at_replays(window[:cut]), *split_at_replays(window[cut:])]


def _replay(window: Window) -> tuple[int, int] | None:
    """Finds speech that plays twice. Returns the frames (end of the first, start of the second)."""
    count, length = len(window), _COMPARED_FRAMES
    is_speech = window.probabilities >= CERTAIN_VOICE
    starts = [
        s
        for s in range(0, count - 2 * length, length // 2)
        if is_speech[s : s + length].mean() > 0.8
    ]
    if not starts:
        return None
    spectra = np.abs(np.fft.rfft(window.frames * np.hanning(window.frames.shape[1]).astype("f4")))
    bands = np.add.reduceat(spectra[:, : _BAND_EDGES[-1]] ** 2, _BAND_EDGES[:-1], axis=1)
    levels = np.log(bands + 1e-12)
    # Subtract each frame's loudness and each band's mean, to compare only how the spectrum moves.
    levels -= levels.mean(axis=1, keepdims=True)
    spans = np.lib.stride_tricks.sliding_window_view(levels, length, axis=0)
    spans = (spans - spans.mean(axis=2, keepdims=True)).reshape(len(spans), -1)
    spans /= np.linalg.norm(spans, axis=1, keepdims=True) + 1e-9
    correlation = spans[starts] @ spans.T
    correlation[np.arange(len(spans)) < np.array(starts)[:, None] + length] = 0
    rows, laters = np.nonzero(correlation >= _REPLAY_CORRELATION)
    return (starts[rows[0]] + length, int(laters[0])) if len(rows) else None
