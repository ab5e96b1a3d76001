"""Voice detection with Silero VAD, on onnxruntime."""

import numpy as np

from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, SILENT_PEAK, Samples, level
from omnispool_worker.media.audio.silero import load_model

# At least half the frames of real speech score above this. Music that is mistaken for a voice
# scores lower.
CERTAIN_VOICE = 0.9
_CONTEXT_SAMPLES = 64


class VoiceDetector:
    """Runs Silero VAD over one channel, keeping its state from block to block."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._state = {name: np.zeros((1, 1, 128), np.float32) for name in ("h", "c")}
        self._context = np.zeros(_CONTEXT_SAMPLES, np.float32)

    def probabilities(self, frames: Samples) -> Samples:
        """Takes the next (frame, sample) rows, and returns each frame's probability of speech."""
        if np.abs(frames).max() < SILENT_PEAK:
            self._reset()
            return np.zeros(len(frames), np.float32)
        signal = np.concatenate([self._context, level(frames.reshape(-1))])
        self._context = signal[-_CONTEXT_SAMPLES:]
        rows = np.lib.stride_tricks.sliding_window_view(signal, _CONTEXT_SAMPLES + FRAME_SAMPLES)
        inputs = {"input": np.ascontiguousarray(rows[::FRAME_SAMPLES]), **self._state}
        found, self._state["h"], self._state["c"] = load_model().run(
            ["speech_probs", "hn", "cn"], inputs
        )
        return np.asarray(found, np.float32).reshape(-1)
