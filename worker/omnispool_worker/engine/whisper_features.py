"""Whisper's log-mel features, several times quicker than vLLM makes them and of any length."""

from uuid import uuid4

import numpy as np
import torch
from vllm.inputs.engine import EncoderDecoderInput, mm_input, tokens_input
from vllm.multimodal.inputs import MultiModalFieldConfig, MultiModalKwargsItems, PlaceholderRange

from omnispool_worker.media.audio.mixing import Samples

_FOURIER_SAMPLES, _HOP_SAMPLES = 400, 160
_FRAMES_A_POSITION = 2
# Mel powers are raised to at least `_SILENCE`, and to within `_RANGE` powers of ten of the peak.
_SILENCE, _RANGE = 1e-10, 8


class WhisperFeatures:
    """Turns sound into the finished input of vLLM's Whisper."""

    def __init__(self, mel_filters: np.ndarray, dtype: torch.dtype) -> None:
        self._filters = torch.from_numpy(mel_filters.T.astype(np.float32))
        self._window = torch.hann_window(_FOURIER_SAMPLES)
        self._dtype = dtype

    def log_mel(self, audio: Samples, padded_samples: int) -> torch.Tensor:
        """Returns (band, frame) values for the sound with silence added up to this length."""
        # Pad by at most one FFT window. Later frames are pure silence, so they need no STFT.
        sound = np.pad(audio, (0, min(padded_samples - len(audio), _FOURIER_SAMPLES)))
        spectra = torch.stft(
            torch.from_numpy(sound),
            _FOURIER_SAMPLES,
            _HOP_SAMPLES,
            window=self._window,
            return_complex=True,
        )
        powers = torch.zeros(len(self._filters), padded_samples // _HOP_SAMPLES)
        spectra = spectra[:, : powers.shape[1]]
        powers[:, : spectra.shape[1]] = self._filters @ (spectra.real**2 + spectra.imag**2)
        levels = powers.clamp_(min=_SILENCE).log10_()
        return levels.clamp_(min=levels.max() - _RANGE).add_(4).div_(4)

    def engine_input(
        self, audio: Samples, padded_samples: int, prompt: list[int]
    ) -> EncoderDecoderInput:
        """Returns the input that vLLM's renderer would make, with the prompt's tokens unchanged."""
        features = self.log_mel(audio, padded_samples).to(self._dtype)
        positions = features.shape[1] // _FRAMES_A_POSITION
        items = MultiModalKwargsItems.from_hf_inputs(
            {"input_features": features[None]},
            {"input_features": MultiModalFieldConfig.batched("audio")},
        )
        places = {"audio": [PlaceholderRange(offset=0, length=positions)]}
        return EncoderDecoderInput(
            type="enc_dec",
            encoder_prompt=tokens_input([0]),
            decoder_prompt=mm_input(prompt, items, {"audio": [uuid4().hex]}, places),
        )
