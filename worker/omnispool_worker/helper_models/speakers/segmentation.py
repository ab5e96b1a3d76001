"""pyannote's segmentation model: up to three voices in ten seconds, two of them at once."""

import numpy as np

from omnispool_worker.helper_models.devices import onnx_session
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, Samples
from omnispool_worker.media.audio.windows import Mask

CHUNK_FRAMES = 312
# For each of its output frames, the model predicts one of these sets of voices.
_VOICES_OF_CLASS = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool
)
_HOP_SAMPLES, _FIRST_CENTRE = 270, 495


class Segmentation:
    """Tells the voices of one chunk apart. Their order means nothing in another chunk."""

    def __init__(self, path: str) -> None:
        self._session = onnx_session(path)

    def activity(self, chunks: Samples) -> Mask:
        """Takes (chunk, sample) sound, and returns (chunk, voice, frame) for who speaks."""
        frames = chunks.shape[1] // FRAME_SAMPLES
        padding = CHUNK_FRAMES * FRAME_SAMPLES - chunks.shape[1]
        padded = np.pad(chunks, ((0, 0), (0, padding)))[:, None]
        name = self._session.get_inputs()[0].name
        scores = np.concatenate([self._session.run(None, {name: one[None]})[0] for one in padded])
        if scores.shape[-1] != len(_VOICES_OF_CLASS):
            raise ValueError(f"It gives {scores.shape[-1]} classes, and pyannote's gives 7.")
        centres = (np.arange(frames) + 0.5) * FRAME_SAMPLES
        outputs = np.rint((centres - _FIRST_CENTRE) / _HOP_SAMPLES).astype(int)
        classes = scores.argmax(axis=-1)[:, outputs.clip(0, scores.shape[1] - 1)]
        return np.asarray(_VOICES_OF_CLASS[classes].transpose(0, 2, 1))
