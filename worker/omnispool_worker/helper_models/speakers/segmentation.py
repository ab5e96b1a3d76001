"""pyannote's segmentation model: up to three voices in ten seconds, two of them at once."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from omnispool_worker.helper_models.devices import onnx_session
from omnispool_worker.media.audio.mixing import FRAME_SAMPLES, Samples

CHUNK_FRAMES = 312
# The model predicts one class for each frame. Row n says which of three voices speak in class n.
_VOICES_OF_CLASS = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool
)
_HOP_SAMPLES, _FIRST_CENTRE = 270, 495


@dataclass(frozen=True)
class Activity:
    """The segmentation model's probabilities for each frame."""

    voices: Samples  # (chunk, voice, frame): the probability that this voice speaks
    speech: Samples  # (chunk, frame): the probability that anyone speaks
    overlap: Samples  # (chunk, frame): the probability that two people speak at once


class Segmentation:
    """Tells the voices of one chunk apart. A voice may have another index in the next chunk."""

    def __init__(self, path: str) -> None:
        self._session = onnx_session(path)

    def activity(self, chunks: Samples) -> Activity:
        """Takes (chunk, sample) sound, and returns who speaks in each of its frames."""
        frames = chunks.shape[1] // FRAME_SAMPLES
        padding = CHUNK_FRAMES * FRAME_SAMPLES - chunks.shape[1]
        padded = np.pad(chunks, ((0, 0), (0, padding)))[:, None]
        name = self._session.get_inputs()[0].name
        scores = np.concatenate([self._session.run(None, {name: one[None]})[0] for one in padded])
        if scores.shape[-1] != len(_VOICES_OF_CLASS):
            raise ValueError(f"It gives {scores.shape[-1]} classes, and pyannote's gives 7.")
        centres = (np.arange(frames) + 0.5) * FRAME_SAMPLES
        outputs = np.rint((centres - _FIRST_CENTRE) / _HOP_SAMPLES).astype(int)
        classes = softmax(scores[:, outputs.clip(0, scores.shape[1] - 1)], axis=-1)
        counts = _VOICES_OF_CLASS.sum(axis=1)
        return Activity(
            voices=(classes @ _VOICES_OF_CLASS).transpose(0, 2, 1),
            speech=classes @ (counts >= 1),
            overlap=classes @ (counts >= 2),
        )
