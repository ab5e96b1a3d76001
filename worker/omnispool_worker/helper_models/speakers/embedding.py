"""Models that turn a voice into a vector, which lies close to others of the same person."""

from typing import Protocol

import numpy as np
import torch
from torchaudio.compliance import kaldi
from torchaudio.transforms import MelSpectrogram

from omnispool_worker.helper_models.devices import DEVICE, onnx_session
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, SILENT_PEAK, Samples


def unit_length(vectors: Samples) -> Samples:
    """Scales each vector to length 1, and leaves one of zeros as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-9), np.float32)


class Embedding(Protocol):
    """A speaker embedding model."""

    def embed(self, clips: list[Samples]) -> Samples:
        """Returns a vector of length 1 for each clip of one voice."""


class Ge2e:
    """Runs Resemblyzer's weights: an LSTM over 1.6 s of a mel spectrogram at a time."""

    # The model takes a linear spectrogram, so loudness matters: scale clips to its training level.
    _LEVEL = 10 ** (-30 / 20)
    _PART_FRAMES, _STRIDE_FRAMES = 160, 80

    def __init__(self, path: str) -> None:
        layers = {
            "lstm": torch.nn.LSTM(40, 256, num_layers=3, batch_first=True),
            "linear": torch.nn.Linear(256, 256),
        }
        self._layers = torch.nn.ModuleDict(layers).to(DEVICE).eval()
        saved = torch.load(path, map_location=DEVICE, weights_only=True)["model_state"]
        self._layers.load_state_dict({name: saved[name] for name in self._layers.state_dict()})
        self._spectrogram = MelSpectrogram(
            SAMPLE_RATE, n_fft=400, hop_length=160, n_mels=40, norm="slaney", mel_scale="slaney"
        )

    def embed(self, clips: list[Samples]) -> Samples:
        """Returns each clip's vector: the mean over its overlapping parts of 1.6 s."""
        with torch.inference_mode():
            parts = [self._parts(clip) for clip in clips]
            _, (states, _) = self._layers["lstm"](torch.cat(parts).to(DEVICE))
            vectors = unit_length(np.asarray(self._layers["linear"](states[-1]).relu().cpu()))
        ends = np.cumsum([len(of_clip) for of_clip in parts])[:-1]
        return unit_length(np.array([each.mean(axis=0) for each in np.split(vectors, ends)]))

    def _parts(self, clip: Samples) -> torch.Tensor:
        gain = self._LEVEL / max(float(np.sqrt(np.square(clip).mean())), SILENT_PEAK)
        # A clip that is too short is repeated.
        samples = np.resize(clip * gain, max(len(clip), self._PART_FRAMES * 160))
        frames = self._spectrogram(torch.from_numpy(samples)).T
        last = len(frames) - self._PART_FRAMES
        starts = np.linspace(0, last, round(last / self._STRIDE_FRAMES) + 1).astype(int)
        return torch.stack([frames[start : start + self._PART_FRAMES] for start in starts])


class WeSpeaker:
    """Runs an ONNX model that takes (batch, frame, 80) Kaldi filter banks, as WeSpeaker's do."""

    def __init__(self, path: str) -> None:
        self._session = onnx_session(path)

    def embed(self, clips: list[Samples]) -> Samples:
        """Returns the model's vector for each whole clip."""
        return unit_length(np.array([self._vector(clip) for clip in clips]))

    def _vector(self, clip: Samples) -> Samples:
        samples = torch.from_numpy(np.resize(clip, max(len(clip), SAMPLE_RATE)) * 2**15)
        banks = kaldi.fbank(samples[None], num_mel_bins=80, window_type="hamming")
        inputs = {self._session.get_inputs()[0].name: np.asarray(banks - banks.mean(dim=0))[None]}
        return np.asarray(self._session.run(None, inputs)[-1][0], np.float32)
