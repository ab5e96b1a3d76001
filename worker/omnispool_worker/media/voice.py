"""Voice detection over a stream of frames."""

import numpy as np

from omnispool_worker.media.mixing import FRAME_SAMPLES, SILENT_PEAK, Samples, level
from omnispool_worker.media.silero import CONTEXT_SAMPLES, STATE_SHAPE, load_model


class VoiceDetector:
    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._state = np.zeros(STATE_SHAPE, np.float32)
        self._context = np.zeros(CONTEXT_SAMPLES, np.float32)

    def probabilities(self, frames: Samples) -> Samples:
        """For each of the next (frame, sample) rows, how likely it is to be speech."""
        if np.abs(frames).max() < SILENT_PEAK:
            self._reset()
            return np.zeros(len(frames), np.float32)
        signal = np.concatenate([self._context, level(frames.reshape(-1))])
        self._context = signal[-CONTEXT_SAMPLES:]
        rows = np.lib.stride_tricks.sliding_window_view(signal, CONTEXT_SAMPLES + FRAME_SAMPLES)
        return load_model()(rows[::FRAME_SAMPLES], self._state)
