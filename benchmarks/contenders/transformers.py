"""Parakeet in transformers, with its own `generate`."""

import warnings
from functools import partial
from pathlib import Path

import psutil

from benchmarks.contenders import Run
from benchmarks.corpus import read_samples
from benchmarks.timing import timed
from omnispool.models.catalogue import ModelEntry
from omnispool_worker.engine.weights import fetch_weights
from omnispool_worker.media.audio.mixing import SAMPLE_RATE, Samples

# A larger batch is no faster on a CPU, and holds more padding.
_BATCH_SIZES = {"cpu": 4, "cuda": 64}


class Transformers:
    """Clips already decoded, in batches sorted by length.

    A CPU gets torch's dynamic int8 with a scale for each channel, and a GPU half precision.
    """

    def __init__(self, entry: ModelEntry, device: str) -> None:
        import torch
        from transformers import AutoModelForTDT, AutoProcessor

        self.pids: list[int] = []
        self._device, weights = device, fetch_weights(entry)[0]
        self._dtype = torch.float32 if device == "cpu" else torch.float16
        self._processor = AutoProcessor.from_pretrained(weights)
        self._model = AutoModelForTDT.from_pretrained(weights, dtype=self._dtype).to(device)
        if device == "cpu":
            torch.set_num_threads(len(psutil.Process().cpu_affinity()))
            quantization = torch.ao.quantization
            layers = {
                torch.nn.Linear: quantization.per_channel_dynamic_qconfig,
                torch.nn.LSTM: quantization.per_channel_dynamic_qconfig,
            }
            with warnings.catch_warnings(action="ignore"):  # torch has deprecated it
                quantization.quantize_dynamic(self._model, layers, inplace=True)

    def __call__(self, paths: list[Path]) -> Run:
        return timed(partial(self._transcribe, [read_samples(path) for path in paths]))

    def _transcribe(self, sounds: list[Samples]) -> list[str]:
        order = sorted(range(len(sounds)), key=lambda index: len(sounds[index]))
        size, texts = _BATCH_SIZES[self._device], {}
        for first in range(0, len(order), size):
            batch = order[first : first + size]
            texts |= zip(batch, self._generate([sounds[index] for index in batch]), strict=True)
        return [texts[index] for index in range(len(sounds))]

    def _generate(self, sounds: list[Samples]) -> list[str]:
        import torch

        inputs = self._processor(sounds, sampling_rate=SAMPLE_RATE).to(self._device, self._dtype)
        # It warns of a limit on length that it has itself chosen to fit the sound.
        with torch.inference_mode(), warnings.catch_warnings(action="ignore"):
            sequences = self._model.generate(**inputs).sequences
        return self._processor.batch_decode(sequences, skip_special_tokens=True)
